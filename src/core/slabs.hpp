// Blocks of one size, cut from slabs of one huge page each.
#pragma once

#include <cstddef>

namespace isopool::detail {

/// Not thread-safe. A slab goes back to the system when its last block does.
class Slabs {
 public:
  static constexpr std::size_t slab_size = std::size_t{2} << 20;
  /// Blocks are aligned to this, and their size is a multiple of it.
  static constexpr std::size_t granule = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

  /// `block_size` is the same in every call.
  [[nodiscard]] void* take(std::size_t block_size);
  void put(void* block, std::size_t block_size) noexcept;

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

 private:
  struct Slab;

  Slab& make_slab();
  void link(Slab& slab) noexcept;
  void unlink(Slab& slab) noexcept;

  Slab* with_room_ = nullptr;
  Slab* spare_ = nullptr;  // one empty slab stays, or a lone block would make and free one each time
  std::size_t count_ = 0;
};

}  // namespace isopool::detail
