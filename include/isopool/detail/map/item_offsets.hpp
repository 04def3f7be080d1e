#pragma once

#include <cstddef>
#include <vector>

#include "isopool/detail/future/job.hpp"

namespace isopool::detail {

/// Where each item's arguments begin in a batch's payload. Neighbours of one size share an entry.
class ItemOffsets {
 public:
  [[nodiscard]] ItemIndex count() const noexcept { return count_; }

  /// The item begins where the one before it ends.
  void add(std::size_t offset, std::size_t size);
  /// Some of the same size as the last.
  void add_alike(ItemIndex items) noexcept { count_ += items; }

  [[nodiscard]] std::size_t operator[](ItemIndex item) const noexcept;
  /// Counts the items in a row, from that one on, that have one size.
  [[nodiscard]] ItemIndex count_alike(ItemIndex item) const noexcept;

 private:
  struct Run {
    ItemIndex first;
    std::size_t offset;
    std::size_t size;
  };

  [[nodiscard]] const Run& run_of(ItemIndex item) const noexcept;

  std::vector<Run> runs_;
  ItemIndex count_ = 0;
};

}  // namespace isopool::detail
