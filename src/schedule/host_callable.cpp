#include "schedule/host_callable.hpp"

#include <new>
#include <utility>

#include "future/running_host_call.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {

HostCallable::~HostCallable() {
  if (destroys_callables != nullptr && RunningHostCall::current == nullptr)
    destroys_callables->free_later(std::move(body_));
}

void HostCallable::accept(std::unique_ptr<EncodedHostCall> call, Scheduler& pool) {
  call->result_limit = pool.result_limit();
  pool.host_queues.add(*this, *call);
  [[maybe_unused]] const HostCall* accepted = call.release();
}

bool HostCallable::join_line(const Backend& pool) {
  const os::LockGuard lock(mutex_);
  line_.push_back(pool.share());
  return line_.size() == 1;
}

bool HostCallable::try_rejoin_line() noexcept {
  const os::LockGuard lock(mutex_);
  if (line_.size() == 1) return false;
  try {
    line_.push_back(line_.front());
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void HostCallable::pass_turn() noexcept {
  for (;;) {
    std::shared_ptr<Backend> last;  // it may be the pool's last reference, and so goes after the locks
    std::shared_ptr<Backend> next;
    {
      const os::LockGuard lock(mutex_);
      last = std::move(line_.front());
      line_.erase(line_.begin());
      if (line_.empty()) return;
      next = line_.front();
    }
    Scheduler& pool = scheduler_of(*next);
    const Scheduler::Lock lock(pool);
    if (pool.host_queues.begin_turn(*this)) return;
  }
}

}  // namespace isopool::detail
