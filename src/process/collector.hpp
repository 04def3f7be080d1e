#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "heap/heap.hpp"
#include "process/dispatcher.hpp"
#include "schedule/result_loader.hpp"

namespace isopool::detail {

/// Reads what workers publish, checks it, and passes it on: outcomes to the loader, the rest to the
/// supervisor. The manager collects, and so does any thread that waits for a result. While nobody does,
/// workers wake the manager.
class Collector {
 public:
  using Waiter = ResultLoader::Waiter;

  /// That a result may lie unread.
  static constexpr std::chrono::milliseconds longest_pause{2};

  /// A worker's request for shared memory, which takes system calls and so is met outside the lock.
  struct Allocation {
    WorkerId worker;
    std::uint64_t size;
    Use use;
  };

  Collector(Scheduler& scheduler, Supervisor& supervisor, Dispatcher& dispatcher, ResultLoader& loader,
            Heap& heap) ISOPOOL_LOCKS_UNCHECKED;

  /// Between these two, a thread calls `collect()` often enough that workers need wake nobody.
  void begin_polling() noexcept ISOPOOL_LOCKED;
  void end_polling(Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// Within a chunk a worker publishes with no fence, so its frame and the request for a wake-up may miss
  /// each other. By this time the frame is there, and `look_again()` is due. It leaves the request as it is.
  [[nodiscard]] Deadline second_look() const noexcept ISOPOOL_LOCKED { return second_look_; }
  [[nodiscard]] bool look_again(Clock::time_point now) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] int pollers() const noexcept ISOPOOL_LOCKED { return pollers_; }
  /// Whether there has been work for every worker for a while. Then polling would hurry nothing. It could
  /// even keep a CPU to itself, which to the kernel looks balanced, while two workers share another.
  [[nodiscard]] bool is_saturated() noexcept ISOPOOL_LOCKED;
  /// What a thread that begins to wait does before it collects. One that takes results singly, as fast as
  /// busy workers make them, would never block, and would keep a CPU from them.
  enum class Pause : std::uint8_t { none, yield, sleep };
  [[nodiscard]] Pause pause_for_waiter() noexcept ISOPOOL_LOCKED;
  /// When work is rare, a waiter would spin for all the time that a worker takes to wake. So it sleeps
  /// instead, where that worker can wake it directly. Whatever else ends its wait is seen a spin's length
  /// later.
  struct Nap {
    /// The word may have been unmapped by now, which the kernel takes as no reason to sleep.
    void sleep_until(Deadline deadline) const noexcept;
    const os::FutexWord* word;
    std::uint32_t seen;
  };
  /// For a thread that has just begun to poll. Nothing if it should spin.
  [[nodiscard]] std::optional<Nap> take_nap(Waiter* waiter) noexcept ISOPOOL_LOCKED;
  void end_nap() noexcept ISOPOOL_LOCKED { calls_.queue().cancel_wakeup(); }

  /// Reads the workers that are awake, answers them, and refills the queue. Returns whether any had news.
  bool collect(Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// Reads all that one worker has published. A bad frame gets it killed.
  void read_ring(WorkerProcess& worker, Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// The worker has finished with the slice's first item. Returns its report, if it has one.
  static const TaskReport* close_attempt(const Slice& slice, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  [[nodiscard]] bool has_allocations() const noexcept ISOPOOL_LOCKED { return !allocations_.empty(); }
  [[nodiscard]] Allocation take_allocation() noexcept ISOPOOL_LOCKED;
  /// Answers with the extent, or with `error` if that is null.
  void grant(WorkerId id, std::shared_ptr<Extent> extent, int error) noexcept ISOPOOL_LOCKED;

  /// It hears when an array that a worker watches has been freed, and is then to call `announce_releases()`.
  void set_release_listener(const std::shared_ptr<ReleaseListener>& listener) noexcept ISOPOOL_LOCKED {
    release_listener_ = listener;
  }
  void announce_releases() noexcept ISOPOOL_LOCKED;

 private:
  /// These four return false for a frame that makes no sense.
  [[nodiscard]] inline bool accept(const Frame& frame, WorkerProcess& worker,
                                   Waiter* waiter) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool accept_emitted(const Frame& frame, const Job& job,
                                    const WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool accept_notice(const Frame& frame, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool accept_progress(const Frame& frame, PostedCall& call,
                                     WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  /// Passes on the results of the worker's open run up to that mark. False if they make no sense.
  [[nodiscard]] bool read_run(WorkerProcess& worker, Word mark, Waiter* waiter) noexcept ISOPOOL_LOCKED;
  inline void accept_values(PostedCall& call, const ValueRow& values, const WorkerProcess& worker,
                            Waiter* waiter) noexcept ISOPOOL_LOCKED;
  void note_start(const PostedCall& call, const ItemMark& start,
                  WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void load_later(const Frame& frame, const Slice& item, const WorkerProcess& worker,
                  Waiter* waiter) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] Payload unpack(const PayloadRecord& record, const WorkerProcess& worker) const;
  [[nodiscard]] CallTable& calls_of(const WorkerProcess& worker) const noexcept {
    return worker.own_calls ? *worker.own_calls : calls_;
  }
  void flush_stream() noexcept ISOPOOL_LOCKED;
  void answer(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  Dispatcher& dispatcher_;
  CallTable& calls_;
  ResultLoader& loader_;
  Heap& heap_;
  const std::unique_ptr<FrameBuffer> frame_buffer_ = std::make_unique_for_overwrite<FrameBuffer>();
  const std::unique_ptr<RunReader::Buffer> run_buffer_ = std::make_unique_for_overwrite<RunReader::Buffer>();
  std::vector<Allocation> allocations_ ISOPOOL_GUARDED_BY(pool_lock);
  std::weak_ptr<ReleaseListener> release_listener_ ISOPOOL_GUARDED_BY(pool_lock);
  StreamSink* unflushed_ ISOPOOL_GUARDED_BY(pool_lock) = nullptr;
  int pollers_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  Deadline second_look_ ISOPOOL_GUARDED_BY(pool_lock) = never;
  Clock::time_point last_wait_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline busy_since_ ISOPOOL_GUARDED_BY(pool_lock) = never;
};

}  // namespace isopool::detail
