#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace isopool::detail {

/// Watches the recursion that saves or loads one value, and ends it before it overflows the stack.
class StackGuard {
 public:
  /// Call this at each level. Throws SerializationError.
  void check() {
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    if (frame < next_check_) check_at(frame);
  }
  /// About the most bytes of stack that were in use below the first check. 0 if that is little.
  [[nodiscard]] std::size_t depth() const noexcept { return next_check_ == unused ? 0 : top_ - lowest_; }
  void reset() noexcept { next_check_ = unused; }

 private:
  static constexpr std::uintptr_t unused = std::numeric_limits<std::uintptr_t>::max();

  void check_at(std::uintptr_t frame);

  std::uintptr_t next_check_ = unused;
  std::uintptr_t top_ = 0;
  std::uintptr_t lowest_ = 0;
  std::size_t widest_step_ = 0;
};

/// Calls `load(argument)` for a value whose saving had that `depth()`. If this thread has too little stack
/// left for that, it waits while a new one does.
void load_with_enough_stack(std::size_t saving_depth, void (*load)(void*), void* argument);

}  // namespace isopool::detail
