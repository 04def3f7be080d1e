#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "heap/heap.hpp"
#include "os/mutex.hpp"
#include "os/shared_memory.hpp"

namespace isopool::detail {

/// The heap of the process that made the file. Offsets only rise, so that a worker's stale mapping shows
/// nobody else's data; they wrap only at the file size limit. Where the system cannot punch holes, a freed
/// gap is reused instead, and the file is cut back to its last allocation.
class OwnedHeap final : public Heap, public std::enable_shared_from_this<OwnedHeap> {
 public:
  /// Touched pages are ten times cheaper to fill than fresh ones, so this much freed scratch is kept, or
  /// else the latest two extents: an argument and a result.
  static constexpr std::uint64_t spare_limit = std::uint64_t{256} << 20;
  /// With more extents than this, waiting payloads give up their mappings, of which a process has 65,530.
  static constexpr std::size_t most_mapped = 4096;

  OwnedHeap();
  /// Makes a window: a heap of a fixed size, which one sandboxed worker shares. This process maps it once, so
  /// that the worker cannot use up its mappings.
  explicit OwnedHeap(std::uint64_t capacity);

  std::shared_ptr<Extent> allocate(std::uint64_t size, Use use) override;
  std::shared_ptr<Extent> find_array(Region region) override;
  std::vector<std::shared_ptr<Extent>> live_arrays() override;
  Deadline trim(Clock::time_point now) override;
  /// Frees the pages between the extents, which a sandboxed worker may have filled. Nobody may allocate any
  /// more.
  void free_gaps() noexcept;

  /// Zero unless this is a window.
  [[nodiscard]] std::uint64_t capacity() const noexcept { return capacity_; }

 private:
  class OwnedExtent;

  struct Pages {
    Region region;
    std::optional<os::Mapping> mapping;
    Deadline expiry = never;  // while they are spare
  };
  struct Allocation {
    std::uint64_t size;
    std::weak_ptr<Extent> array;
  };

  [[nodiscard]] std::optional<Pages> take_spare(std::uint64_t size) ISOPOOL_REQUIRES(mutex_);
  [[nodiscard]] Pages remove_spare(std::list<Pages>::iterator place) noexcept ISOPOOL_REQUIRES(mutex_);
  [[nodiscard]] Region reserve(std::uint64_t size) ISOPOOL_REQUIRES(mutex_);
  [[nodiscard]] std::uint64_t first_gap(std::uint64_t from, std::uint64_t size) const
      ISOPOOL_REQUIRES(mutex_);
  void release(Pages pages, Use use) noexcept;
  /// Gives back the oldest spare pages until the limit holds, or only that many extents are left.
  void shed_spare(std::size_t kept_anyway) noexcept;
  void discard(Region region) noexcept;

  const std::uint64_t capacity_ = 0;
  std::optional<os::Mapping> whole_;  // of a window, from its first use on; the global mutex guards it

  /// No fork waits for it, so a pool's lock may be held for it. A forked child never takes it.
  os::Mutex mutex_;
  std::map<std::uint64_t, Allocation> allocations_ ISOPOOL_GUARDED_BY(mutex_);  // by offset; spare ones too
  std::list<Pages> spare_ ISOPOOL_GUARDED_BY(mutex_);                           // oldest first
  std::uint64_t spare_bytes_ ISOPOOL_GUARDED_BY(mutex_) = 0;
  std::uint64_t cursor_ ISOPOOL_GUARDED_BY(mutex_) = 0;     // never inside an allocation
  bool has_kept_pages_ ISOPOOL_GUARDED_BY(mutex_) = false;  // the system has refused to free some
  std::uint64_t file_size_ ISOPOOL_GUARDED_BY(mutex_) = 0;
};

}  // namespace isopool::detail
