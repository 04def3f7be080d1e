#pragma once

#include <deque>

#include "parts/fakes.hpp"
#include "process/pool_parts.hpp"
#include "process/wakeup.hpp"

namespace isopool::detail {

/// A worker's end of the channel, in the test's own thread.
struct FakeWorker {
  FakeWorker(WorkerProcess& known_as, const os::Descriptor& mailbox_file, const os::Descriptor& queue_file)
      : process(known_as), mailbox(mailbox_file), calls(queue_file, known_as.id.index) {}

  void enter(RunState::Phase phase, ItemIndex item = 0) {
    EXPECT_TRUE(mailbox.try_enter(RunState(phase, ticket, item)));
  }
  void begin_claim() {
    ticket = calls.peek().value().ticket;
    enter(RunState::Phase::claiming);
  }
  void take() {
    begin_claim();
    std::vector<Word> record;
    EXPECT_TRUE(calls.take(record));
  }
  template <class T>
  void publish(FrameKind kind, const T& content) {
    EXPECT_TRUE(mailbox.ring().try_publish({kind, ticket, std::as_bytes(std::span(&content, 1))}));
  }
  void finish(ItemIndex item, int value) {
    enter(RunState::Phase::finished, item);
    publish(FrameKind::value, value);
  }
  /// Runs `while_asleep` between saying that it sleeps and its last look at the queue. Returns whether it was
  /// woken.
  bool doze(const std::function<void()>& while_asleep) {
    const bool is_woken = mailbox.sleep_unless([&] { return while_asleep(), true; });
    if (!is_woken) calls.note_self_wakeup();
    return is_woken;
  }

  WorkerProcess& process;
  WorkerMailbox mailbox;
  CallQueueReader calls;
  Ticket ticket = 0;
};

/// The parent's parts, with two ready workers that the test plays, and no thread or process behind them.
struct ChannelPool final : FakePool {
  ChannelPool() {
    const Scheduler::Lock lock(scheduler);
    while (const std::optional<WorkerId> id = parts.supervisor.take_start(now)) {
      const os::Descriptor mailbox = ParentMailbox::create_file();
      WorkerProcess& worker = parts.supervisor.add(std::make_unique<WorkerProcess>(*id, mailbox), now);
      parts.supervisor.note_ready(worker, 1, now);
      worker.dispatcher = parts.pool_lane;
      dispatcher.add_worker(worker);
      workers.emplace_back(worker, mailbox, dispatcher.calls.queue().file());
    }
    wakeup.open(parts);
  }

  bool try_start(Job& job) noexcept ISOPOOL_LOCKED override { return dispatcher.try_start(job); }
  void serve(Lane& /*lane*/) noexcept ISOPOOL_LOCKED override { dispatcher.dispatch(); }
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED override { dispatcher.withdraw(job); }

  bool collect(ResultLoader::Waiter* waiter = nullptr) {
    const Scheduler::Lock lock(scheduler);
    return parts.collector.collect(waiter);
  }
  void kill(const FakeWorker& worker) {
    const Scheduler::Lock lock(scheduler);
    static_cast<void>(parts.recovery.handle_death(worker.process, SIGKILL, now));
  }
  std::size_t active_workers() {
    collect();
    return parts.active.list().size();
  }

  const Clock::time_point now{std::chrono::hours(1)};
  const std::shared_ptr<Heap> heap = Heap::current();
  ResultLoader loader{scheduler};
  PoolParts parts{scheduler, loader, *heap, {.workers = 2}};
  Dispatcher& dispatcher = *parts.pool_lane;
  Wakeup wakeup{scheduler, loader};
  std::deque<FakeWorker> workers;
};

}  // namespace isopool::detail
