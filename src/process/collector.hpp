#pragma once

#include <memory>
#include <vector>

#include "process/dispatcher.hpp"
#include "schedule/result_loader.hpp"

namespace isopool::detail {

/// Reads the workers' links, matches their events to the calls that are open, and passes them on: outcomes to
/// the loader, calls to their host functions, and the rest to the supervisor. Any thread that holds the
/// pool's lock may collect.
class Collector {
 public:
  using Waiter = ResultLoader::Waiter;

  /// Every worker wakes the parent through the queue of the pool's own lane.
  Collector(Scheduler& scheduler, Supervisor& supervisor, ActiveWorkers& active, Dispatcher& pool_lane,
            ResultLoader& loader, Heap& heap);

  /// Reads the workers that are awake, and answers them. Returns whether any had news.
  bool collect(Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// Reads all that one worker has published. If that makes no sense, the worker is killed.
  void read(WorkerProcess& worker, Waiter* waiter = nullptr) noexcept ISOPOOL_LOCKED;
  /// The worker has finished with the slice's first item. Returns its report, if it has one.
  static const TaskReport* close_attempt(const Slice& slice, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  struct Order {
    WorkerId worker;
    Allocation request;
  };
  /// The requests that the owner is to meet outside the lock.
  std::vector<Order> allocations ISOPOOL_GUARDED_BY(pool_lock);
  LinkContext links;

 private:
  /// These return false for an event that makes no sense.
  [[nodiscard]] bool accept(Ticket ticket, const ValueRow& values, WorkerProcess& worker,
                            Waiter* waiter) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool accept(Ticket ticket, CallEvent&& event, WorkerProcess& worker,
                            Waiter* waiter) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool accept(Ticket ticket, const WorkerEvent& event, WorkerProcess& worker,
                            Waiter* waiter) noexcept ISOPOOL_LOCKED;
  /// Null unless the call is open, and that worker may say this of it.
  template <class Event>
  [[nodiscard]] static PostedCall* call_of(WorkerProcess& worker, Ticket ticket,
                                           Event& event) noexcept ISOPOOL_LOCKED;
  void end_item(const PostedCall& call, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void load_later(PostedCall& call, const ValueRow& values, CallTable& calls,
                  Waiter* waiter) noexcept ISOPOOL_LOCKED;
  void load_later(const Slice& item, event::Outcome outcome, Waiter* waiter) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool pass_on(event::CalledHost& called, const Slice& caller,
                             const WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool note_exit(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void note_load(LoadTime load, const TaskTerms& terms, WorkerProcess& worker) noexcept ISOPOOL_LOCKED;
  void flush_stream() noexcept ISOPOOL_LOCKED;
  void answer(WorkerProcess& worker) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  ActiveWorkers& active_;
  Dispatcher& pool_lane_;
  ResultLoader& loader_;
  StreamSink* unflushed_ ISOPOOL_GUARDED_BY(pool_lock) = nullptr;
};

}  // namespace isopool::detail
