#pragma once

#include <iterator>
#include <map>
#include <memory>

#include "isopool/detail/future/job.hpp"

namespace isopool::detail::mpi {

/// The items of a slice that have no outcome yet, counted from its start. Outcomes mostly come in order, and
/// then this allocates nothing.
class OpenItems {
 public:
  explicit OpenItems(ItemIndex count) noexcept : end_(count) {}

  [[nodiscard]] bool empty() const noexcept { return first_ == end_ && (!earlier_ || earlier_->empty()); }
  [[nodiscard]] bool has_several() const noexcept { return end_ - first_ > 1; }

  /// False for no items.
  [[nodiscard]] bool contains(ItemIndex first, ItemIndex count) const noexcept {
    const auto fits_before = [&](ItemIndex end) { return count != 0 && first < end && count <= end - first; };
    if (first >= first_) return fits_before(end_);
    if (!earlier_) return false;
    const auto next = earlier_->upper_bound(first);
    return next != earlier_->begin() && fits_before(std::prev(next)->second);
  }

  /// It must contain them.
  void remove(ItemIndex first, ItemIndex count) {
    const ItemIndex end = first + count;
    if (first == first_) {
      first_ = end;
    } else if (first > first_ && end == end_) {
      end_ = first;
    } else if (first > first_) {
      if (!earlier_) earlier_ = std::make_unique<Ranges>();
      earlier_->emplace(first_, first);
      first_ = end;
    } else {
      const auto range = std::prev(earlier_->upper_bound(first));
      if (end != range->second) earlier_->emplace(end, range->second);
      range->second = first;
      if (range->first == first) earlier_->erase(range);
    }
  }

  /// Calls `visit(first, count)` for each range, in order.
  template <class Visit>
  void for_each_range(Visit visit) const {
    if (earlier_) {
      for (const auto& [first, end] : *earlier_) visit(first, end - first);
    }
    if (first_ != end_) visit(first_, end_ - first_);
  }

 private:
  using Ranges = std::map<ItemIndex, ItemIndex>;  // the end of each, by its start

  /// All ranges but the last. A pointer keeps a slice's record small enough for malloc's quickest path.
  std::unique_ptr<Ranges> earlier_;
  ItemIndex first_ = 0;
  ItemIndex end_;
};

}  // namespace isopool::detail::mpi
