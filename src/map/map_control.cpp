#include "map/map_control.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace isopool::detail {

void MapControl::add(std::size_t first_index, const std::shared_ptr<Batch>& batch) {
  {
    const os::LockGuard lock(mutex_);
    batches_.emplace_hint(batches_.end(), first_index, batch);
  }
  if (is_interrupted()) backend_->interrupt(batch->job(), interruption_);
}

void MapControl::remove(std::size_t first_index) noexcept {
  const os::LockGuard lock(mutex_);
  batches_.erase(first_index);
}

void MapControl::interrupt(Interruption how) {
  if (backend_->is_inherited()) backend_->check_open();  // throws; the fork may have left the lock held
  std::vector<std::weak_ptr<Batch>> handles;
  {
    const os::LockGuard lock(mutex_);
    interruption_ = std::max(interruption_.load(), how);
    for (const auto& [first_index, batch] : batches_) handles.push_back(batch);
  }
  // From the back, or each cancellation would only send the next batch to the workers.
  for (const std::weak_ptr<Batch>& handle : handles | std::views::reverse) {
    if (const std::shared_ptr<Batch> batch = handle.lock()) backend_->interrupt(batch->job(), how);
  }
  reader_->notify();  // it may be waiting for another map
}

}  // namespace isopool::detail
