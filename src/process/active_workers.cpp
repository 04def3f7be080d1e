#include "process/active_workers.hpp"

namespace isopool::detail {
namespace {

/// A worker publishes before it sleeps, so that is read first.
bool is_silent(WorkerProcess& worker) noexcept {
  return worker.link.is_asleep() && !worker.link.has_request() && !worker.link.has_news();
}

void unlink(WorkerProcess& worker) noexcept {
  worker.in_pool.unlink();
  worker.in_group.unlink();
}

}  // namespace

void ActiveWorkers::add(WorkerProcess& worker, WorkerGroup& group) noexcept {
  worker.group = &group;
  ++group.size;
  activate(worker);
}

void ActiveWorkers::remove(WorkerProcess& worker) noexcept {
  unlink(worker);
  --worker.group->size;
}

void ActiveWorkers::activate(WorkerProcess& worker) noexcept {
  unlink(worker);
  active_.push_back(worker);
  worker.group->active.push_back(worker);
  look_soon();
}

[[gnu::noinline]] void ActiveWorkers::bring_look_forward() noexcept {
  next_look_ = std::min(next_look_, Clock::now() + first_look);
  has_earlier_look_ = true;
}

void ActiveWorkers::set_aside_sleepers() noexcept {
  for (auto next = active_.begin(); next != active_.end();) {
    WorkerProcess& worker = *next++;
    if (!is_silent(worker)) continue;
    unlink(worker);
    sleeping_.push_back(worker);
    worker.group->sleeping.push_back(worker);
  }
}

void ActiveWorkers::check_sleepers() noexcept {
  for (auto next = sleeping_.begin(); next != sleeping_.end();) {
    if (WorkerProcess& worker = *next++; !is_silent(worker)) activate(worker);
  }
}

[[gnu::noinline]] std::size_t ActiveWorkers::wake_more(WorkerGroup& group, std::size_t wanted) noexcept {
  std::size_t woken = 0;
  const auto wake_one = [&](WorkerProcess& worker) {
    worker.may_be_stopped = false;
    wake(worker);
    if (worker.takes_calls()) ++woken;
  };
  for (auto next = group.active.begin(); next != group.active.end() && woken != wanted;) {
    if (WorkerProcess& worker = *next++; worker.link.is_asleep()) wake_one(worker);
  }
  while (woken != wanted && !group.sleeping.empty()) wake_one(group.sleeping.back());
  return woken;
}

void ActiveWorkers::wake(WorkerProcess& worker) noexcept {
  activate(worker);
  worker.link.wake();
  wakeups_.note_wakeup();
}

}  // namespace isopool::detail
