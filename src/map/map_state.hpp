#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "isopool/detail/map/map_reader.hpp"
#include "isopool/options.hpp"
#include "map/map_progress.hpp"
#include "map/map_signal.hpp"
#include "os/mutex.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail {

/// What a map's batches share with its reader. It lasts as long as any of them.
class MapState {
 public:
  MapState(std::optional<std::size_t> chunk_size, ItemIndex largest_chunk, bool is_ordered)
      : chunk_sizer(chunk_size, largest_chunk), ordered(is_ordered) {}

  ChunkSizer chunk_sizer;
  /// The reader may set it once. A batch that misses that adds one entry to `completed`, which nobody reads.
  std::atomic<bool> ordered;
  std::shared_ptr<MapProgress> progress;  // null if nobody asked
  const std::shared_ptr<MapSignal> changed = std::make_shared<MapSignal>();

  os::Mutex mutex;
  /// Of an unordered map. Only the reader follows the pointers, and it keeps a batch until it has read all of
  /// it.
  std::deque<ItemRun> completed ISOPOOL_GUARDED_BY(mutex);
  std::atomic<bool> has_lost_items = false;  // there was no memory to add them to `completed`
};

}  // namespace isopool::detail
