#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>

#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/map/batch.hpp"
#include "map/map_signal.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// Lets any thread stop or kill a map's items, while the reader's thread is still submitting them.
class MapControl {
 public:
  MapControl(std::shared_ptr<Backend> backend, std::shared_ptr<MapSignal> reader) noexcept
      : backend_(std::move(backend)), reader_(std::move(reader)) {}

  /// Precedes the batch's enqueuing. An earlier interruption is applied to it.
  void add(std::size_t first_index, const std::shared_ptr<Batch>& batch);
  /// Follows the reading of the batch's last item.
  void remove(std::size_t first_index) noexcept;

  void interrupt(Interruption how);
  [[nodiscard]] bool is_interrupted() const noexcept { return interruption_ != Interruption::none; }

 private:
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<MapSignal> reader_;
  os::Mutex mutex_;
  std::map<std::size_t, std::weak_ptr<Batch>> batches_ ISOPOOL_GUARDED_BY(mutex_);  // by first index
  std::atomic<Interruption> interruption_ = Interruption::none;                     // written under mutex_
};

}  // namespace isopool::detail
