#pragma once

#include <deque>
#include <memory>

#include "core/map_progress.hpp"
#include "core/pacer.hpp"
#include "core/signal.hpp"
#include "isopool/detail/map_reader.hpp"
#include "isopool/options.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// What a map's batches share with its reader. It lasts as long as any of them.
class MapState {
 public:
  explicit MapState(const MapOptions& options) : pacer(options.chunk_size), ordered(options.ordered) {}

  Pacer pacer;
  const bool ordered;
  std::shared_ptr<MapProgress> progress;  // null if nobody asked
  Signal changed;

  os::Mutex mutex;
  /// Of an unordered map; guarded by `mutex`. Only the reader follows the pointers, and it keeps a batch
  /// until it has read all of it.
  std::deque<ItemRun> completed;
};

}  // namespace isopool::detail
