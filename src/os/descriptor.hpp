#pragma once

#include <sys/types.h>

#include <utility>

namespace isopool::os {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() noexcept = default;
  explicit Descriptor(int number) noexcept : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// Takes what a system call returned, or throws its error. The descriptor is moved out of 0 to 2, which
  /// a daemon leaves free and a stray printf would then write to.
  [[nodiscard]] static Descriptor adopt(int result, const char* action);
  [[nodiscard]] static Descriptor duplicate(int number, const char* action);

  [[nodiscard]] int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_ = -1;
};

[[nodiscard]] bool closes_on_exec(int number) noexcept;
/// Like dup2(), but leaves it as it was whether `number` closes on exec.
void point_at(int number, int source) noexcept;

/// Device and inode.
using FileId = std::pair<dev_t, ino_t>;
/// Of a descriptor or of AT_FDCWD. All zeros if it is not open.
[[nodiscard]] FileId file_id(int descriptor) noexcept;

}  // namespace isopool::os
