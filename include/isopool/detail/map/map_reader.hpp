#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>

#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/map/batch.hpp"
#include "isopool/detail/map/map_input.hpp"

namespace isopool {
struct MapOptions;
}

namespace isopool::detail {

class MapControl;
class MapDriver;

/// Consecutive settled items of one batch.
struct ItemRun {
  Batch* batch = nullptr;
  ItemIndex next = 0;
  ItemIndex end = 0;
  /// The items before this one have succeeded, and need no discarding.
  ItemIndex plain_end = 0;
  void* slots = nullptr;  // those of the batch
};

/// A position in a map's results. Stepping within a run of settled items costs no call.
class MapReader {
 public:
  MapReader(std::shared_ptr<Backend> backend, const MapOptions& options, std::unique_ptr<MapInput> input);
  MapReader(MapReader&& other) noexcept;
  MapReader& operator=(MapReader&& other) noexcept;
  ~MapReader();

  [[nodiscard]] bool at_end() { return run_.next == run_.end && !has_more(); }

  /// Waits for the item at this position, which is `next` of the run. Throws what ends the whole map.
  const ItemRun& current() {
    if (run_.next == run_.end) fetch();
    return run_;
  }

  /// The same, but also throws the item's error.
  const ItemRun& current_success() {
    if (run_.next >= run_.plain_end) [[unlikely]]
      require_success();
    return run_;
  }

  void advance() {
    if (run_.next < run_.plain_end) [[likely]] {
      ++run_.next;
    } else {
      discard_and_advance();
    }
  }

  // For a map whose input this is.

  /// Whether `at_end()` and `current()` would return or throw without a wait.
  [[nodiscard]] bool is_ready() { return run_.next != run_.end || is_next_run_ready(); }
  /// Returns the error of the current item, or null if it has succeeded.
  [[nodiscard]] std::exception_ptr current_error() {
    return current().next < run_.plain_end ? nullptr : run_.batch->error(run_.next);
  }
  /// How many items are left, if that is known.
  [[nodiscard]] std::optional<std::size_t> length();
  [[nodiscard]] MapDriver& driver();

  /// About how many items have been submitted and not read.
  [[nodiscard]] std::size_t unread_count();

  /// The one member that any thread may call. It goes on working after this reader was moved from.
  void interrupt(Interruption how) const;
  /// Throws CancelledError if an interruption left some of the input unread. Call it at the end.
  void check_input_was_read();

  /// Reads to the end, then throws the first error.
  void wait();

 private:
  bool is_next_run_ready();
  bool has_more();
  void fetch();
  void require_success();
  void discard_and_advance();

  std::unique_ptr<MapDriver> driver_;
  std::shared_ptr<MapControl> control_;
  ItemRun run_;
};

}  // namespace isopool::detail
