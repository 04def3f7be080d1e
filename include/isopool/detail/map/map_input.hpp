#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "isopool/detail/codec/task_name.hpp"
#include "isopool/detail/map/batch.hpp"

namespace isopool::detail {

class MapReader;

enum class MapUse : std::uint8_t { map, for_each, reduce, fold };

constexpr bool has_groups(MapUse use) noexcept { return use == MapUse::reduce || use == MapUse::fold; }

/// Can end the reading of a batch early.
class FillLimit {
 public:
  /// Asked after each item. Unless the map was stopped, the answer is no within a chunk.
  [[nodiscard]] virtual bool is_reached(bool at_chunk_end) noexcept = 0;

 protected:
  ~FillLimit() = default;
};

/// Turns a map's ranges into batches.
class MapInput {
 public:
  struct Fill {
    std::shared_ptr<Batch> batch;  // null if no item could be added
    /// Holds the item after those, if that could not be saved or had failed in a source.
    std::shared_ptr<Batch> unsendable;
    std::exception_ptr save_error;
    std::exception_ptr input_error;  // ends the input
    bool exhausted = false;
    MapReader* awaited_source = nullptr;  // one that has no result yet
  };

  MapInput() = default;
  MapInput(const MapInput&) = delete;
  MapInput& operator=(const MapInput&) = delete;
  virtual ~MapInput() = default;

  /// The number of items, where that is known at the start.
  [[nodiscard]] virtual std::optional<std::size_t> size() = 0;
  /// Reads up to `wanted` items. Stops early, at a multiple of `granule`, if they are large. `limit` may be
  /// null.
  [[nodiscard]] virtual Fill fill(std::size_t wanted, std::size_t granule, FillLimit* limit) = 0;

  /// Whether each batch is to have its ExitDelay.
  bool delays_exit = false;
  TaskName task_name;
  MapUse use = MapUse::map;
  const TaskEntry* named_task = nullptr;  // as in JobExtras
  /// Its items are consecutive integers, so a batch of any size holds only the first and a count.
  bool travels_as_count = false;
  /// The maps whose results it reads.
  std::vector<MapReader*> sources;
};

}  // namespace isopool::detail
