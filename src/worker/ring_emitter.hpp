#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "heap/descriptor_extent.hpp"
#include "isopool/detail/schedule/emit_target.hpp"
#include "os/stuck_threads.hpp"
#include "os/usage.hpp"
#include "worker/parent_link.hpp"
#include "worker/remote_heap.hpp"

namespace isopool::detail {

/// Publishes the values of one stream in the worker's ring, as far as the parent's StreamFlow allows.
class RingEmitter final : public EmitTarget {
 public:
  RingEmitter(ParentLink& link, RemoteHeap& heap, DescriptorSender& descriptors, Ticket ticket,
              SaveValue save) noexcept;

  bool emit(void* value, bool may_move) override;
  /// Call this before the worker's main thread publishes again.
  void close() noexcept;

 private:
  static constexpr std::chrono::seconds longest_pause{1};

  [[nodiscard]] bool await_room();
  [[nodiscard]] bool is_whole_task_waiting(Clock::duration waited) noexcept;

  ParentLink& link_;
  RemoteHeap& heap_;
  const Ticket ticket_;
  const SaveValue save_;
  const std::uint32_t epoch_;

  std::atomic<bool> is_open_ = true;
  // The link's `task_mutex` guards the rest.
  std::uint64_t values_ = 0;
  std::uint64_t bytes_ = 0;
  std::optional<os::StuckThreads> other_threads_;  // as last seen
  os::OtherThreadsUsage others_usage_;             // the same, in a sandbox
  Writer writer_;
  std::vector<Word> record_;
};

}  // namespace isopool::detail
