#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "future/event_count.hpp"
#include "isopool/detail/thread/local_call.hpp"
#include "os/thread.hpp"
#include "os/wakeup_history.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

/// What the pool knows of the thread that has one worker index.
struct alignas(64) ThreadSlot {
  ThreadSlot(int own_index, ThreadSlot* slot_before) noexcept : index(own_index), previous(slot_before) {}

  const int index;
  ThreadSlot* const previous;
  EventCount wakeup;
  LocalRun run;
  Slice unsettled ISOPOOL_GUARDED_BY(pool_lock);      // of the slice that it runs; it has no job otherwise
  int checks_left ISOPOOL_GUARDED_BY(pool_lock) = 0;  // see `ThreadSlots::check_chunks()`
  bool is_occupied ISOPOOL_GUARDED_BY(pool_lock) = false;
  bool is_asleep ISOPOOL_GUARDED_BY(pool_lock) = false;
  std::uint64_t spare = 0;  // as in Lane, if its thread is a spare one; it is set before that starts
  os::Thread thread;        // the latest one; the ThreadPool guards it
};

/// What the threads of one lane are doing. They are started or woken only while there are more startable
/// items than threads already looking for one.
class ThreadSlots : public LaneWorkers {
 public:
  /// How long the results of a running chunk may stay unsettled.
  static constexpr std::chrono::milliseconds check_interval{1};

  ThreadSlots(Scheduler& scheduler, Lane& own_lane, int size) ISOPOOL_LOCKS_UNCHECKED;

  void update_news() noexcept ISOPOOL_LOCKED {
    const bool news = lane.startable() != 0 || lane.is_closing();
    if (has_news.load(std::memory_order_relaxed) != news) has_news.store(news, std::memory_order_relaxed);
  }
  /// Visits every slot that there has ever been. It needs no lock, and is async-signal-safe.
  template <class Visit>
  void for_each(Visit visit) {
    for (ThreadSlot* slot = last_; slot != nullptr; slot = slot->previous) visit(*slot);
  }

  /// The threads from that index on are to leave. If it throws, nothing has changed for them.
  void resize(int size) ISOPOOL_LOCKED;
  [[nodiscard]] bool are_all_vacant() const noexcept ISOPOOL_LOCKED { return occupied_ == 0; }
  [[nodiscard]] bool needs_another_thread() const noexcept ISOPOOL_LOCKED {
    return !vacant_.empty() && searching + starting < lane.startable();
  }
  /// Counts the threads that exist or can be started.
  [[nodiscard]] std::size_t capacity() const noexcept ISOPOOL_LOCKED { return occupied_ + vacant_.size(); }
  /// Counts its thread as starting. A spare one, which has a serial, gets a slot beyond the size.
  [[nodiscard]] ThreadSlot& occupy(std::uint64_t spare) ISOPOOL_LOCKED;
  void vacate(ThreadSlot& slot) noexcept ISOPOOL_LOCKED;
  /// Whoever wakes it counts it as searching.
  void add_sleeper(ThreadSlot& slot) noexcept ISOPOOL_LOCKED;
  /// Counts a thread as searching if it has woken by itself.
  void note_awake(ThreadSlot& slot) noexcept ISOPOOL_LOCKED;
  void wake_for_backlog() noexcept ISOPOOL_LOCKED;

  // A thread runs a chunk's items without the lock, and only stores how far it has got. Once a chunk has run
  // for a while, the timer settles those items and makes the thread take the lock after the current one.

  /// The slot's thread is about to run items so.
  void watch_chunk(ThreadSlot& slot) noexcept ISOPOOL_LOCKED;
  void check_chunks(Clock::time_point now) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Deadline next_check() const noexcept ISOPOOL_LOCKED { return next_check_; }
  /// Settles the items before the one that the slot's thread is running.
  void settle_finished(ThreadSlot& slot) noexcept ISOPOOL_LOCKED;

  Lane& lane;
  bool has_timer ISOPOOL_GUARDED_BY(pool_lock) = false;

  // Numbers of threads.
  std::size_t starting ISOPOOL_GUARDED_BY(pool_lock) = 0;  // will look at the backlog after their initializer
  std::size_t exhausted ISOPOOL_GUARDED_BY(pool_lock) = 0;  // of those: have used up their attempts at it
  std::size_t serving ISOPOOL_GUARDED_BY(pool_lock) = 0;    // are past it
  std::size_t searching ISOPOOL_GUARDED_BY(pool_lock) = 0;  // of those: will look without being woken
  std::size_t running ISOPOOL_GUARDED_BY(pool_lock) = 0;    // of those: have a slice

  /// Notified when a thread begins to serve or leaves, and while the lane is closing.
  EventCount changed;
  /// Whether a searching thread has reason to take the lock.
  alignas(64) std::atomic<bool> has_news = false;
  /// Whether a task that waits for a queued one runs that straight away. It stays off until tasks have
  /// stalled without it, since the two then share a thread and its index.
  std::atomic<bool> runs_subtasks = false;
  os::WakeupHistory wakeups;

 private:
  [[nodiscard]] ThreadSlot& find_spare_slot() ISOPOOL_LOCKED;

  alignas(64) Scheduler& scheduler_;
  std::deque<ThreadSlot> slots_ ISOPOOL_GUARDED_BY(pool_lock);
  std::atomic<ThreadSlot*> last_ = nullptr;
  int size_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::size_t occupied_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::vector<ThreadSlot*> vacant_ ISOPOOL_GUARDED_BY(pool_lock);  // both have room for all
  std::vector<ThreadSlot*> sleeping_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline next_check_ ISOPOOL_GUARDED_BY(pool_lock) = never;
};

}  // namespace isopool::detail
