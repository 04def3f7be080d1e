#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "heap/window_set.hpp"
#include "os/error.hpp"
#include "parts/fakes.hpp"
#include "process/pool_parts.hpp"

namespace isopool::detail {

/// A sandboxed worker's end of the channel. It keeps no rule, and can write all that a real one can.
struct LyingWorker {
  LyingWorker(WorkerProcess& known_as, const os::Descriptor& mailbox_file,
              std::shared_ptr<OwnedHeap> own_window)
      : process(&known_as),
        mailbox(mailbox_file),
        queue(known_as.dispatcher->calls.queue().file()),
        calls(known_as.dispatcher->calls.queue().file(), 0),
        window(std::move(own_window)) {}

  /// Claims its next call, and returns whether there was one.
  bool take() {
    const std::optional offer = calls.peek();
    if (offer) ticket = offer->ticket;
    return offer && calls.take(record);
  }
  void say(RunState state) const { mailbox.worker_part().run = state.scrambled(); }
  void publish(const Frame& frame) { static_cast<void>(ring.try_publish(frame)); }
  template <class T>
  void publish(FrameKind kind, const T& content) {
    publish({kind, ticket, std::as_bytes(std::span(&content, 1))});
  }
  void ask(const Request& request) {
    mailbox.worker_part().request = request;
    mailbox.worker_part().asked = scramble(mailbox.parent_part().answered + 1);
  }

  /// Whether that text is anywhere in the memory that the worker can read.
  [[nodiscard]] bool can_see(std::string_view text) const {
    const os::Mapping mapped(*window->file, 0, window->capacity(), os::Access::read,
                             os::Mapping::InChildren::absent);
    const auto is_in = [&](const void* begin, std::size_t size) {
      return std::string_view(static_cast<const char*>(begin), size).find(text) != std::string_view::npos;
    };
    // A test posts too little to get beyond the first slots, or the start of the ring.
    constexpr std::size_t used = std::size_t{64} << 10;
    return is_in(mapped.data(), window->capacity()) ||
           is_in(&mailbox.parent_part(), sizeof(MailboxControl) - largest_record + 4096) ||
           is_in(&queue.parent_part().slots, used) || is_in(&queue.parent_part().ring, used);
  }

  WorkerProcess* process;  // null once it is dead
  MailboxPages mailbox;
  CallQueuePages queue;
  CallQueueReader calls;
  std::shared_ptr<OwnedHeap> window;
  ResultRingWriter ring{mailbox.worker_part().ring, mailbox.parent_part().consumed};
  std::vector<Word> record;
  Ticket ticket = 0;
};

/// Takes what a stream's task emits.
struct FakeSink final : StreamSink {
  void add(Payload /*value*/) noexcept override { ++values; }
  void fail(const std::exception_ptr& /*error*/) noexcept override {}
  void flush(CallbackQueue& /*to_run*/) noexcept override {}
  void end(const std::exception_ptr& /*error*/, CallbackQueue& /*to_run*/) noexcept override {}

  std::size_t values = 0;
};

/// A host function whose calls wait until the test answers them.
struct FakeHostFunction final : HostTarget {
  static std::shared_ptr<FakeHostFunction> create() {
    auto function = std::make_shared<FakeHostFunction>();
    list(function);
    return function;
  }
  void accept(std::unique_ptr<EncodedHostCall> call, Scheduler& /*pool*/) override {
    calls.push_back(std::move(call));
  }

  std::vector<std::unique_ptr<EncodedHostCall>> calls;
};

/// Returns an array of the program that starts with that text.
inline std::shared_ptr<Extent> array_with(std::string_view text, std::size_t size = 4096) {
  std::shared_ptr<Extent> array = Heap::current()->allocate(size, Use::array);
  std::ranges::copy(std::as_bytes(std::span(text)), array->map(true));
  return array;
}

/// Returns arguments that are some text, and then those attachments.
inline Payload arguments_with(std::string_view text,
                              const std::vector<std::shared_ptr<Extent>>& attachments = {}) {
  Writer writer;
  writer.write(text.data(), text.size());
  for (const std::shared_ptr<Extent>& attached : attachments) writer.write_array(attached, false);
  return writer.finish();
}

/// The parent's parts of a sandboxed pool, with workers that the test plays.
struct SandboxedPool final : FakePool {
  static constexpr std::uint64_t window_size = std::uint64_t{256} << 10;

  explicit SandboxedPool(int size = 2, std::size_t tasks = SIZE_MAX)
      : FakePool({.sandbox = Sandbox{}}, size), max_tasks(tasks) {
    start_workers();
  }

  /// Fills the slots that are free.
  void start_workers() {
    const Clock::time_point now = Clock::now() + std::chrono::hours(1);  // any delay of a restart is over
    for (std::optional<WorkerId> id; (id = with_lock([&] { return parts.supervisor.take_start(now); }));) {
      const os::Descriptor mailbox = ParentMailbox::create_file();
      const std::shared_ptr<OwnedHeap> window = windows.make_window(window_size);
      std::unique_ptr<WorkerProcess> made = parts.make_worker(*id, nullptr, mailbox, window, initializer);
      const Scheduler::Lock lock(scheduler);
      workers.emplace_back(parts.add_worker(std::move(made), max_tasks, now), mailbox, window);
      parts.supervisor.note_ready(*workers.back().process, 1, now);
    }
  }

  bool try_start(Job& job) noexcept ISOPOOL_LOCKED override { return parts.assigner.try_start(job); }
  void serve(Lane& lane) noexcept ISOPOOL_LOCKED override { parts.dispatch(lane); }
  void withdraw(Job& job) noexcept ISOPOOL_LOCKED override { parts.withdraw(job); }
  void do_upkeep() noexcept ISOPOOL_LOCKED override {
    for (const auto& [id, request] : std::exchange(parts.collector.allocations, {})) {
      std::shared_ptr<Extent> extent;
      int error = 0;
      try {
        extent = request.make(*heap);
      } catch (const std::exception&) {
        error = os::current_error_code();
      }
      if (WorkerProcess* const worker = parts.supervisor.find(id))
        worker->link.grant(request, extent, error, parts.collector.links);
    }
  }

  template <class Action>
  std::invoke_result_t<Action> with_lock(Action action) {
    const Scheduler::Lock lock(scheduler);
    return action();
  }
  void collect() {
    const Scheduler::Lock lock(scheduler);
    parts.collector.collect();
  }
  Answer answer_to(LyingWorker& worker, const Request& request) {
    worker.ask(request);
    collect();
    return worker.mailbox.parent_part().answer;
  }
  /// Does what the manager would at that time.
  void look_at(Clock::time_point time) {
    const Scheduler::Lock lock(scheduler);
    parts.collector.collect();
    parts.supervisor.enforce_deadlines(time);
    parts.assigner.rebalance(time);
  }
  void end(LyingWorker& worker) {
    const Scheduler::Lock lock(scheduler);
    static_cast<void>(
        parts.recovery.handle_death(*std::exchange(worker.process, nullptr), SIGKILL, Clock::now()));
  }

  const std::size_t max_tasks;
  const std::shared_ptr<Heap> heap = Heap::current();
  WindowSet windows;
  LentList initializer;
  ResultLoader loader{scheduler};
  PoolParts parts{scheduler, loader, *heap, {.workers = scheduler.max_workers()}};
  std::list<LyingWorker> workers;
};

}  // namespace isopool::detail
