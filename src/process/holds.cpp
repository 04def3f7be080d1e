#include "process/holds.hpp"

#include <new>
#include <utility>

namespace isopool::detail {

void Holds::add(const std::shared_ptr<Extent>& extent) {
  const bool is_descriptor = extent->use == Use::descriptor;
  if (is_limited_ && (extents_.size() == most_holds || (is_descriptor && descriptors_ == most_descriptors) ||
                      extents_.count(extent->region.offset) == most_repeats)) {
    throw std::bad_alloc();
  }
  extents_.emplace(extent->region.offset, extent);
  if (is_descriptor) ++descriptors_;
  bytes_ += extent->region.size;
}

std::shared_ptr<Extent> Holds::find(std::uint64_t offset) const noexcept {
  const auto found = extents_.find(offset);
  return found != extents_.end() ? found->second : nullptr;
}

std::shared_ptr<Extent> Holds::remove(std::uint64_t offset) noexcept {
  const auto hold = extents_.extract(offset);
  if (!hold) return nullptr;
  if (hold.mapped()->use == Use::descriptor) --descriptors_;
  bytes_ -= hold.mapped()->region.size;
  return std::move(hold.mapped());
}

}  // namespace isopool::detail
