#include "schedule/host_threads.hpp"

#include <memory>
#include <thread>
#include <utility>

#include "future/running_host_call.hpp"
#include "future/sleeper.hpp"
#include "isopool/detail/future/current_error.hpp"
#include "os/signals.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

[[gnu::noinline]] void HostThreads::wake_thread() noexcept {
  HostThread& thread = idle_.back();
  idle_.pop_back();
  ++searching_;
  thread.wakeup.notify();
}

[[gnu::noinline]] void HostThreads::start_thread() noexcept {
  ++searching_;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    scheduler_.user_threads.start();  // for the callbacks of what was held back
    const os::SignalsBlocked blocked;
    const std::lock_guard lock(threads_mutex_);
    std::list<HostThread> made(1);
    HostThread& thread = made.front();
    thread.handle = os::Thread(
        "isopool-host", [this, &thread, owner = scheduler_.share()] { run(thread); },
        scheduler_.user_threads.stack_size());
    threads_.splice(threads_.end(), made);
  } catch (const std::exception&) {
    --searching_;
    // Waiting for a busy thread might never end.
    std::shared_ptr<HostCallable> function = idle_.empty() ? queues_.claim() : nullptr;
    if (!function) return;
    const Scheduler::Unlock unlock(scheduler_);
    serve(*function, nullptr, current_error());
    scheduler_.user_threads.free_later(std::move(function));
  }
}

void HostThreads::run(HostThread& self) noexcept {
  const OwnThread own(scheduler_);
  HostCallable::destroys_callables = &scheduler_.user_threads;
  for (;;) {
    const Wait wait = self.wakeup.watch();
    std::shared_ptr<HostCallable> function;
    {
      const Scheduler::Lock lock(scheduler_);
      if (!self.is_linked()) {
        --searching_;
        function = queues_.claim();
        if (!function && scheduler_.is_drained()) break;
        if (!function) idle_.push_back(self);
      }
    }
    function ? serve(*function, &self) : sleep(wait);
  }
  HostCallable::destroys_callables = nullptr;
}

void HostThreads::serve(HostCallable& function, HostThread* self, const std::exception_ptr& error) noexcept {
  for (bool has_turn = true; has_turn;) {
    HostQueues::Batch batch;
    {
      const Scheduler::Lock lock(scheduler_);
      queues_.take(function, batch);
    }
    function.running_on = std::this_thread::get_id();
    for (HostCall& call : batch) {
      const RunningHostCall running{function.name(), call.caller()};
      const RunningHostCall* const outer = std::exchange(RunningHostCall::current, &running);
      error ? call.refuse(error) : call.run();
      RunningHostCall::current = outer;
    }
    function.running_on = std::thread::id();

    // Answering and becoming idle are one step, so that the task's next call finds this thread.
    const Scheduler::Lock lock(scheduler_);
    queues_.close(batch);
    has_turn = queues_.keep_turn(function);
    if (!has_turn && self != nullptr) idle_.push_back(*self);
  }
  function.pass_turn();
}

/// Calls tend to come in a row, so this thread first looks for the next one itself.
void HostThreads::sleep(Wait wait) noexcept {
  wait.deadline = Clock::now() + os::Spinner::patience;
  scheduler_.assist(wait);
  wait.deadline = never;
  sleep_idly(wait);
}

void HostThreads::join() noexcept {
  const std::lock_guard joining(join_mutex_);
  for (;;) {
    std::list<HostThread> ending;  // one of them may still be starting another
    if (const std::lock_guard lock(threads_mutex_); ending.swap(threads_), ending.empty()) return;
    for (HostThread& thread : ending) thread.handle.join();
  }
}

}  // namespace isopool::detail
