// What one value from a sandboxed worker may cost the program.
#pragma once

#include <cstddef>
#include <memory>

namespace isopool::detail {

class Extent;

/// Throws SerializationError unless so many elements, which have been copied as bytes, are valid.
using CheckElements = void (*)(void* elements, std::size_t count);

/// A codec charges before it allocates or loops, so that memory and time both stay in proportion to the
/// limit. All that throws here throws SerializationError.
class Budget {
 public:
  /// Structs within structs. Destroying the value recurses as deeply, on any of the program's threads.
  static constexpr int deepest = 256;
  /// About what malloc adds to a small block.
  static constexpr std::size_t block_cost = 24;
  /// Each array takes a mapping, of which a process has only some tens of thousands.
  static constexpr std::size_t least_array_cost = std::size_t{1} << 20;

  explicit Budget(std::size_t limit) noexcept;
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  void charge(std::size_t count, std::size_t each) {
    std::size_t cost = 0;
    if (__builtin_mul_overflow(count, each, &cost) || cost > left_) throw_spent();
    left_ -= cost;
  }
  [[noreturn]] void throw_spent() const;

  /// Nothing is loaded after a throw, so unwinding need not ascend.
  void descend() {
    if (++depth_ > deepest) throw_too_deep();
  }
  void ascend() noexcept { --depth_; }

  /// Returns an array of the program's own with the first elements of the worker's, which has so many. One
  /// that the value holds twice is copied and charged once. `check` may be null.
  [[nodiscard]] const std::shared_ptr<Extent>& copy_array(Extent& source, std::size_t count,
                                                          std::size_t element_size, CheckElements check);

 private:
  struct Copies;

  [[noreturn]] static void throw_too_deep();

  std::size_t limit_;
  std::size_t left_;
  int depth_ = 0;
  std::unique_ptr<Copies> copies_;
};

}  // namespace isopool::detail
