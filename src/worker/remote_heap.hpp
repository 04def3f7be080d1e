#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "heap/heap.hpp"
#include "os/recoverable_descriptor.hpp"
#include "os/shared_memory.hpp"
#include "worker/parent_link.hpp"

namespace isopool::detail {

/// A worker's view of the heap. The parent keeps a list of what each worker holds, so a crash frees it all.
///
/// A sandboxed worker has a window in place of the heap. What its parent lends it is copied there on request.
class RemoteHeap final : public Heap, public std::enable_shared_from_this<RemoteHeap> {
 public:
  RemoteHeap(HeapFile heap_file, pid_t server, ParentLink& link, bool is_window)
      : Heap(std::move(heap_file)),
        link_(link),
        is_window_(is_window),
        descriptor_(*file, server, file->get()) {}

  std::shared_ptr<Extent> allocate(std::uint64_t size, Use use) override;
  std::shared_ptr<Extent> find_array(Region region) override;
  std::vector<std::shared_ptr<Extent>> live_arrays() override;
  void recover_file() override;
  [[nodiscard]] bool has_file() const;
  [[nodiscard]] bool is_window() const noexcept { return is_window_; }

  /// A region that the parent keeps alive until the current slice ends. That takes no request.
  [[nodiscard]] std::shared_ptr<Extent> borrow(Region region, Use use);
  /// A region that the parent's latest reply has named. The parent holds it for this worker, or lends it for
  /// a copy.
  [[nodiscard]] std::shared_ptr<Extent> take_hold(Region region, Use use);
  /// Call this before a payload is published. The parent copies from a window only later, so this replaces
  /// each array there that a task could still change by a copy. Throws std::system_error.
  void detach_arrays(std::span<Attachment> attachments);
  /// Whether any handle on one of the parent's host functions is alive.
  [[nodiscard]] bool has_host_functions() const noexcept {
    return host_functions_.load(std::memory_order_relaxed) != 0;
  }
  /// Asks the parent to hold the borrowed arrays and host functions that tasks have kept. Call it before the
  /// slice's last outcome.
  void hold_survivors() {
    if (!borrowed_.empty()) hold_borrowed();
  }

 private:
  void hold_borrowed();
  class RemoteExtent;
  class CopiedExtent;

  /// Mappings outlive their extents for a while: a task given an array again takes no page faults.
  struct Recent {
    Region region;
    Use use;
    bool writable;
    os::Mapping mapping;
  };
  static constexpr std::size_t most_recent = 64;

  /// Makes a request that is answered with new memory.
  [[nodiscard]] std::shared_ptr<RemoteExtent> obtain(const Request& request, Use use);
  [[nodiscard]] std::shared_ptr<RemoteExtent> adopt(Region region, Use use);
  /// Takes over a hold that the parent has just added.
  [[nodiscard]] std::shared_ptr<RemoteExtent> hold_once(Region region, Use use);
  [[nodiscard]] bool hold(RemoteExtent& array);
  [[nodiscard]] const os::Descriptor& open_file();
  [[nodiscard]] std::optional<os::Mapping> take_recent_mapping(Region region, Use use, bool writable);
  void keep_mapping(Recent recent) noexcept;

  ParentLink& link_;
  const bool is_window_;
  std::atomic<std::size_t> host_functions_ = 0;
  /// Then a mapping that stayed writable would let a stale pointer change the next array at that place.
  const bool reuses_offsets_ = is_window_ || !os::is_sealed(*file);
  os::RecoverableDescriptor descriptor_;
  std::unordered_map<std::uint64_t, std::weak_ptr<RemoteExtent>> arrays_;  // and host functions, by offset
  std::deque<Recent> recent_;                                              // oldest first
  std::vector<std::weak_ptr<RemoteExtent>> borrowed_;                      // the worker's main thread's own
};

}  // namespace isopool::detail
