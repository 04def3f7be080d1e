#include "thread/timer.hpp"

#include <exception>

#include "future/sleeper.hpp"

namespace isopool::detail {

void Timer::run() noexcept {
  const OwnThread own(scheduler_);
  for (bool is_drained = false; !is_drained;) {
    Wait wait = wakeup_.watch();
    {
      const Scheduler::Lock lock(scheduler_);
      const Clock::time_point now = Clock::now();
      slots_.check_chunks(now);
      scheduler_.handle_deadlines(now);
      if (!scheduler_.deferred.empty()) hand_over_deferred_work();
      is_drained = scheduler_.is_drained();
      wait.deadline = alarm_ = is_drained ? at_once : next_deadline();
    }
    sleep_idly(wait);
  }
}

/// A slow callback or destructor must not delay the next deadline.
void Timer::hand_over_deferred_work() noexcept {
  try {
    const Scheduler::Unlock unlock(scheduler_);
    scheduler_.user_threads.start();
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): the work then stays with this thread
  }
  scheduler_.user_threads.take_over(scheduler_.deferred);
}

}  // namespace isopool::detail
