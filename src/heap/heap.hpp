// Shared memory for what is too large for the queues, or is not to be copied at all.
//
// A process and all workers below it share one sparse memory file, so an extent has the same offset
// everywhere and costs no descriptor. Only the top process allocates; workers ask their parent.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "isopool/timeout.hpp"
#include "os/descriptor.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// Whole pages of the heap's file.
struct Region {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  friend bool operator==(const Region&, const Region&) = default;
};

enum class Use : std::uint8_t {
  array,          // zero-filled, and visible in forked children
  scratch,        // holds one large payload, and may start with an earlier one's bytes
  descriptor,     // no memory at all: see DescriptorExtent
  host_function,  // nor this: see HostExtent
};

using HeapFile = std::shared_ptr<os::Descriptor>;

class ReleaseListener {
 public:
  /// An extent has been destroyed, on any thread and under any lock.
  virtual void note_release(Region region) noexcept = 0;

 protected:
  ~ReleaseListener() = default;
};

/// This process's hold on a region.
class Extent {
 public:
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  virtual ~Extent();

  /// Adding a listener again changes nothing.
  void tell_of_release(const std::weak_ptr<ReleaseListener>& listener);

  /// The address stays valid for as long as the extent, or until `park()`.
  [[nodiscard]] virtual std::byte* map(bool writable) = 0;
  /// Says that scratch has been filled, and that this process may not look at it again.
  virtual void park() = 0;

  const HeapFile file;
  const Region region;
  const Use use;
  /// An array that no forked child can reach through its memory, so `live_arrays()` may leave it out.
  std::atomic<bool> is_for_calls_only = false;
  /// Whether `map()` has had to make a mapping, whose pages are then untouched.
  std::atomic<bool> is_mapped_afresh = false;

 protected:
  Extent(HeapFile heap_file, Region place, Use purpose) noexcept
      : file(std::move(heap_file)), region(place), use(purpose) {}

 private:
  os::Mutex listeners_mutex_;
  std::vector<std::weak_ptr<ReleaseListener>> listeners_ ISOPOOL_GUARDED_BY(listeners_mutex_);
};

/// Any thread may use a heap.
class Heap {
 public:
  /// This process's heap, which lasts as long as anything holds it or one of its extents.
  [[nodiscard]] static std::shared_ptr<Heap> current();
  static void make_current(const std::shared_ptr<Heap>& heap);

  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  virtual ~Heap() = default;

  /// At least `size` bytes. Throws std::system_error if there is no room.
  [[nodiscard]] virtual std::shared_ptr<Extent> allocate(std::uint64_t size, Use use) = 0;
  /// Null unless exactly that region is a live array.
  [[nodiscard]] virtual std::shared_ptr<Extent> find_array(Region region) = 0;
  [[nodiscard]] virtual std::vector<std::shared_ptr<Extent>> live_arrays() = 0;

  /// Makes sure that `file` is open, where tasks may have closed it. Throws std::system_error if it cannot.
  virtual void recover_file() {}

  /// Freed scratch may be kept for reuse. Gives back to the system what has been kept long enough by that
  /// time, and returns when more will have been.
  virtual Deadline trim(Clock::time_point /*now*/) { return never; }

  const HeapFile file;

 protected:
  explicit Heap(HeapFile heap_file) noexcept;
  /// A forked child's copy must leave the file alone: the regions are still its parent's.
  [[nodiscard]] bool is_inherited() const noexcept;

 private:
  std::uint32_t epoch_;
};

}  // namespace isopool::detail
