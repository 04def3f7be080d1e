#pragma once

#include <utility>

#include "os/descriptor.hpp"

namespace isopool::os {

/// Owns a descriptor in a process whose other code may close any number, or reuse it for another file. It
/// notices that, and then leaves the number alone.
class GuardedDescriptor {
 public:
  GuardedDescriptor() = default;
  explicit GuardedDescriptor(Descriptor owned) noexcept
      : file_(file_id(owned.get())), descriptor_(std::move(owned)) {}
  GuardedDescriptor(GuardedDescriptor&&) noexcept = default;
  GuardedDescriptor& operator=(GuardedDescriptor other) noexcept {
    std::swap(file_, other.file_);
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~GuardedDescriptor() {
    if (!is_intact()) descriptor_.release();
  }

  /// An empty one is.
  [[nodiscard]] bool is_intact() const noexcept {
    return !descriptor_ || file_id(descriptor_.get()) == file_;
  }
  [[nodiscard]] const Descriptor& descriptor() const noexcept { return descriptor_; }
  /// The file that it had at the start.
  [[nodiscard]] FileId file() const noexcept { return file_; }

 private:
  FileId file_;
  Descriptor descriptor_;
};

}  // namespace isopool::os
