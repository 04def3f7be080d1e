#include "isopool/detail/map/item_offsets.hpp"

#include <algorithm>
#include <iterator>

namespace isopool::detail {

void ItemOffsets::add(std::size_t offset, std::size_t size) {
  if (count_ == 0 || runs_.back().size != size) runs_.push_back({count_, offset, size});
  ++count_;
}

const ItemOffsets::Run& ItemOffsets::run_of(ItemIndex item) const noexcept {
  return *std::prev(std::ranges::upper_bound(runs_, item, {}, &Run::first));
}

std::size_t ItemOffsets::operator[](ItemIndex item) const noexcept {
  const Run& run = run_of(item);
  return run.offset + (item - run.first) * run.size;
}

ItemIndex ItemOffsets::count_alike(ItemIndex item) const noexcept {
  const Run* const run = &run_of(item);
  return (run != &runs_.back() ? run[1].first : count_) - item;
}

}  // namespace isopool::detail
