#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <exception>

#include "isopool/timeout.hpp"

namespace isopool::detail {

/// Limits what this process may allocate from now on. It is RLIMIT_DATA, which leaves out shared memory.
class MemoryLimit {
 public:
  struct NotEnforced : std::exception {};

  /// Zero sets no limit. Every sandbox has one, which must not slow down tiny tasks, and so `looks_rarely`
  /// for erosion.
  MemoryLimit(std::size_t allowance, bool looks_rarely);

  [[nodiscard]] std::size_t allowance() const noexcept { return allowance_; }

  /// What is in use now is the initializer's, which a new worker would use as well.
  void set_baseline();
  /// Whether tasks have left so much behind, in leaks or in malloc's arenas, that the next would go short.
  /// `cached` bytes do not count, since a new worker would load them again.
  [[nodiscard]] bool is_eroded(std::size_t cached) noexcept {
    return allowance_ != 0 && has_outgrown(baseline_ + cached);
  }
  /// Makes room to report that the limit was hit.
  void lift() const noexcept;
  /// Undoes that.
  void restore() const noexcept;

 private:
  [[nodiscard]] bool has_outgrown(std::size_t expected) noexcept;

  std::size_t allowance_;
  bool looks_rarely_;
  Deadline next_look_ = at_once;
  std::size_t baseline_ = 0;
  rlimit inherited_{};
  rlimit limit_{};
};

}  // namespace isopool::detail
