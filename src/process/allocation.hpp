#pragma once

#include <cstdint>
#include <memory>

#include "heap/heap.hpp"
#include "process/lent_extent.hpp"

namespace isopool::detail {

/// A worker's request for shared memory. It takes system calls, and so is met outside the pool's lock.
struct Allocation {
  /// Throws std::system_error or std::bad_alloc.
  [[nodiscard]] std::shared_ptr<Extent> make(Heap& programs_heap) const {
    std::shared_ptr<Extent> made = (window ? *window : programs_heap).allocate(size, use);
    if (!original) return made;
    std::byte* end = made->map(true);
    for (const Range part : loan.parts) {
      copy_bytes(end, original->map(false) + part.offset, part.size);
      end += part.size;
    }
    return made;
  }

  std::uint64_t size = 0;
  Use use = Use::scratch;
  std::shared_ptr<Heap> window{};      // that of a sandboxed worker
  std::shared_ptr<Extent> original{};  // if the memory is to be a copy of what that loan lends
  LentExtent loan{};
};

}  // namespace isopool::detail
