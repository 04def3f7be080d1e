#include "process/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cassert>
#include <csignal>
#include <ranges>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"
#include "os/error.hpp"
#include "os/stuck_threads.hpp"
#include "process/crash_report.hpp"
#include "schedule/option_checks.hpp"
#include "schedule/start_retries.hpp"

namespace isopool::detail {
namespace {

using WorkerStage = WorkerProcess::Stage;

/// A signal from outside is chance, unless it keeps coming during an initializer, which may be what draws the
/// out-of-memory killer.
constexpr int most_killed_starts = 20;

void retire(WorkerProcess& worker) noexcept {
  worker.is_retiring = true;
  worker.link.ask_to_retire();
}

bool died_of_itself(const WorkerProcess& worker, int status) noexcept {
  if (WIFEXITED(status) || worker.kill_reason == KillReason::start_timeout ||
      worker.kill_reason == KillReason::deadlock)
    return true;
  if (WTERMSIG(status) == SIGKILL || worker.link.was_signalled_from_outside()) return false;
  return worker.stage < WorkerStage::ready ||
         os::is_fault(WTERMSIG(status));  // later, only faults tell their origin
}

}  // namespace

Supervisor::Supervisor(const Policy& policy)
    : policy_(policy),
      size_(policy.workers),
      slots_(static_cast<std::size_t>(policy.workers)),
      untried_(policy.workers) {
  for (int index = policy.workers - 1; index >= 0; --index) vacant_.push_back(index);
  dormant_.reserve(slots_.size());
}

void Supervisor::resize(int workers) {
  const std::size_t room = std::max(slots_.size(), static_cast<std::size_t>(workers));
  slots_.reserve(room);
  vacant_.reserve(room);
  dormant_.reserve(room);
  while (slots_.size() != room) slots_.emplace_back().is_tried = true;

  const int before = std::exchange(size_, workers);
  for (std::vector<int>* free : {&vacant_, &dormant_})
    std::erase_if(*free, [&](int index) { return index >= size_; });
  for (int index = size_ - 1; index >= before; --index) {
    Slot& slot = slots_[static_cast<std::size_t>(index)];
    slot.failures = {};
    if (slot.worker == nullptr) offer_slot(index, true);
  }
  retire_spares();
  for (WorkerProcess& worker : workers_) retire_if_surplus(worker);
}

void Supervisor::retire_spares() noexcept {
  is_spare_ordered_ = false;
  for (WorkerProcess& worker : workers_) {
    if (worker.id.is_spare) retire(worker);
  }
}

int Supervisor::free_slot_for_spare() const noexcept {
  return static_cast<int>(std::ranges::find(slots_ | std::views::drop(size_), nullptr, &Slot::worker) -
                          slots_.begin());
}

void Supervisor::order_spare() {
  if (free_slot_for_spare() >= most_workers) throw os::system_error("start a spare worker", EAGAIN);
  if (free_slot_for_spare() == std::ssize(slots_)) slots_.emplace_back().is_tried = true;
  is_spare_ordered_ = true;
}

void Supervisor::retire_if_surplus(WorkerProcess& worker) const noexcept {
  if (worker.id.is_spare ? !is_spare_ordered_ : worker.id.index >= size_) retire(worker);
}

void Supervisor::offer_slot(int index, bool may_wait) noexcept {
  if (index >= size_) return;
  if (!policy_.starts_on_demand || !may_wait) return vacant_.push_back(index);
  dormant_.insert(std::ranges::upper_bound(dormant_, index, std::greater()), index);
}

void Supervisor::note_demand(std::size_t calls) noexcept {
  // Clean-up may take seconds, so a worker that is exiting does not count.
  for (; !dormant_.empty() && std::cmp_less(size_ - std::ssize(dormant_) - exiting_, calls);
       dormant_.pop_back()) {
    vacant_.push_back(dormant_.back());
  }
}

int Supervisor::available() const noexcept {
  const auto is_available = [&](const Slot& slot) {
    return (slot.worker != nullptr && slot.worker->takes_calls()) ||
           (policy_.starts_on_demand && slot.failures.deaths == 0);
  };
  const auto has_spare = [](const Slot& slot) {
    return slot.worker != nullptr && slot.worker->id.is_spare && slot.worker->stage == WorkerStage::ready;
  };
  return static_cast<int>(std::ranges::count_if(slots_ | std::views::take(size_), is_available) +
                          std::ranges::count_if(slots_ | std::views::drop(size_), has_spare));
}

void Supervisor::dismiss(WorkerProcess& worker, Clock::time_point now) noexcept {
  if (std::exchange(worker.is_dismissed, true)) return;
  worker.is_retiring = true;
  worker.link.ask_to_exit();
  if (worker.stage >= WorkerStage::ready) limit_exit(worker, now);
}

WorkerProcess* Supervisor::find(WorkerId id) noexcept {
  const auto found = workers_.find(id.serial);
  return found != workers_.end() ? &*found : nullptr;
}

std::vector<int>::const_iterator Supervisor::first_to_fill() const noexcept {
  const auto retry_at = [&](int index) { return slots_[static_cast<std::size_t>(index)].failures.retry_at; };
  return std::prev(std::ranges::min_element(vacant_.rbegin(), vacant_.rend(), {}, retry_at).base());
}

/// While this holds nothing is started, and the workers that are still starting decide.
bool Supervisor::is_giving_up() const noexcept { return start_failure_ && serving_ == 0; }

Deadline Supervisor::next_worker_start() const noexcept {
  if (vacant_.empty() || is_giving_up()) return never;
  return std::max(next_fork_, slots_[static_cast<std::size_t>(*first_to_fill())].failures.retry_at);
}

Deadline Supervisor::next_start() const noexcept {
  // At the pool's start, the server forks the next worker while the one before sets itself up.
  const int most_forking = untried_ > forking_ && !fork_error_ ? 2 : 1;
  if (forking_ >= most_forking || closing_ != Closing::no || breakdown_) return never;
  return dedicated_orders_ == 0 && !is_spare_ordered_ ? next_worker_start() : at_once;
}

std::optional<WorkerId> Supervisor::take_start(Clock::time_point now) noexcept {
  if (next_start() > now) return std::nullopt;
  if (next_worker_start() <= now) return WorkerId{*first_to_fill(), next_serial_++};
  if (is_spare_ordered_) return WorkerId{free_slot_for_spare(), next_serial_++, /*is_spare=*/true};
  --dedicated_orders_;
  return WorkerId{WorkerId::dedicated, next_serial_++};
}

WorkerProcess& Supervisor::add(std::unique_ptr<WorkerProcess> made, Clock::time_point now) noexcept {
  WorkerProcess& worker = *workers_.insert(workers_.end(), *made.release());
  worker.memory_limit = policy_.memory_limit;
  if (!worker.id.is_dedicated()) {
    assert(slot_of(worker).worker == nullptr);
    slot_of(worker).worker = &worker;
    ++occupied_;
    // The pool may have been resized since take_start().
    std::erase(vacant_, worker.id.index);
    std::erase(dormant_, worker.id.index);
    retire_if_surplus(worker);
    if (worker.id.is_spare) is_spare_ordered_ = false;
  }
  ++forking_;
  set_deadline(worker, now + fork_limit);
  if (closing_ != Closing::no) kill(worker, KillReason::cancelled);  // closed since take_start()
  return worker;
}

void Supervisor::end_fork() noexcept {
  if (--forking_ == 0) server_deadline_ = never;
}

void Supervisor::note_fork_failure(const std::exception_ptr& error, bool needs_workers,
                                   Clock::time_point now) noexcept {
  constexpr int attempts_in_five_seconds = 28;
  if (!fork_error_) fork_error_ = error;  // later ones may only follow from it, as when the server has exited
  next_fork_ = now + retry_delay(++failed_forks_, std::chrono::milliseconds(256));
  if (occupied_ == 0 && needs_workers && ++failed_forks_in_need_ >= attempts_in_five_seconds) {
    breakdown_ =
        make_error([&] { return BrokenExecutor("the pool has no workers left: " + describe(error)); });
  }
}

void Supervisor::note_started(WorkerProcess& worker, pid_t pid, Clock::time_point now) noexcept {
  worker.pid = pid;
  if (worker.stage != WorkerStage::forking) return;
  worker.stage = WorkerStage::initializing;
  ++started_;
  end_fork();
  fork_error_ = nullptr;
  failed_forks_ = failed_forks_in_need_ = 0;
  if (!worker.id.is_dedicated() && !std::exchange(slot_of(worker).is_tried, true)) --untried_;
  set_deadline(worker, deadline_after(now, policy_.start_timeout));
}

void Supervisor::note_ready(WorkerProcess& worker, pid_t pid, Clock::time_point now) noexcept {
  if (worker.stage >= WorkerStage::ready) return;
  if (worker.stage == WorkerStage::forking) note_started(worker, pid, now);  // that event is on its way
  worker.stage = WorkerStage::ready;
  if (!worker.id.is_dedicated()) ++serving_;
  set_deadline(worker, never);
  if (is_to_exit(worker)) limit_exit(worker, now);
}

void Supervisor::note_exiting(WorkerProcess& worker, Clock::time_point now) noexcept {
  if (worker.stage != WorkerStage::ready) return;
  worker.stage = WorkerStage::exiting;
  if (!worker.id.is_dedicated()) ++exiting_;
  set_deadline(worker, never);
  limit_exit(worker, now);
}

void Supervisor::limit_exit(WorkerProcess& worker, Clock::time_point now) noexcept {
  // A dedicated worker says that it is exiting only after its object's destructor, which may take as long as
  // it would on a thread. A sandboxed one could say that for ever.
  if (worker.id.is_dedicated() && !worker.is_sandboxed() && worker.stage == WorkerStage::ready &&
      closing_ != Closing::hurriedly)
    return;
  const Deadline end = now + (closing_ == Closing::hurriedly ? hurried_exit_limit : exit_limit);
  set_deadline(worker, std::min(worker.deadline, end));
}

void Supervisor::set_task_deadline(WorkerProcess& worker, RunState state, Deadline deadline,
                                   KillReason reason) noexcept {
  if (worker.stage != WorkerStage::ready || is_to_exit(worker)) return;
  worker.timed_state = state;
  worker.timed_reason = reason;
  worker.forced_kill = never;
  set_deadline(worker, deadline);
}

void Supervisor::set_deadline(WorkerProcess& worker, Deadline deadline) noexcept {
  if (worker.kill_reason != KillReason::none) deadline = never;
  if (std::exchange(worker.deadline, deadline) != never) --timed_;
  if (deadline != never)
    earliest_deadline_ = timed_++ == 0 ? deadline : std::min(earliest_deadline_, deadline);
}

void Supervisor::enforce_deadlines(Clock::time_point now) noexcept {
  if (next_deadline() > now) return;
  earliest_deadline_ = never;
  for (WorkerProcess& worker : workers()) {
    if (worker.deadline > now) {
      earliest_deadline_ = std::min(earliest_deadline_, worker.deadline);
    } else if (worker.stage < WorkerStage::ready) {
      if (worker.stage == WorkerStage::forking) {
        server_deadline_ = now + answer_limit;
        fork_error_ = hung_fork_error();
      }
      kill(worker, KillReason::start_timeout);
    } else if (worker.stage == WorkerStage::exiting || is_to_exit(worker)) {
      kill(worker, KillReason::exit_timeout);
    } else if (worker.is_sandboxed()) {
      enforce_in_sandbox(worker, now);
    } else {
      set_deadline(worker, never);
      // This fails if the item has just finished. A run tells of the next one's start without waking anybody.
      if (!kill_in(worker.timed_state, worker, KillReason::task_timeout) && worker.link.is_in_run())
        set_deadline(worker, now + std::chrono::milliseconds(1));
      if (!worker.run_state()) kill(worker, KillReason::damaged);
    }
  }
}

void Supervisor::enforce_in_sandbox(WorkerProcess& worker, Clock::time_point now) noexcept {
  worker.forced_kill = std::min(worker.forced_kill, worker.deadline + kill_grace);
  if (kill_in(worker.timed_state, worker, worker.timed_reason)) return;
  if (now < worker.forced_kill) return set_deadline(worker, worker.forced_kill);
  worker.link.mark_killed();
  worker.killed_in = worker.timed_state;
  kill(worker, worker.timed_reason);
}

void Supervisor::kill(WorkerProcess& worker, KillReason reason) noexcept {
  if (worker.kill_reason != KillReason::none) return;
  worker.kill_reason = reason;
  set_deadline(worker, never);
  to_kill_.push_back(worker);
}

bool Supervisor::kill_in(RunState state, WorkerProcess& worker, KillReason reason) noexcept {
  if (!worker.killed_in && !worker.link.mark_killed(state)) return false;
  if (!worker.killed_in) worker.killed_in = state;
  kill(worker, reason);
  return worker.killed_in == state;
}

void Supervisor::close(bool hurried, Clock::time_point now) noexcept {
  const Closing how = hurried ? Closing::hurriedly : Closing::patiently;
  if (closing_ >= how) return;
  if (std::exchange(closing_, how) == Closing::no) has_close_command_ = true;
  for (WorkerProcess& worker : workers()) {
    worker.link.ask_to_exit();
    if (worker.stage >= WorkerStage::ready) {
      limit_exit(worker, now);
    } else if (hurried) {
      kill(worker, KillReason::cancelled);
    }
  }
}

std::optional<ServerCommand> Supervisor::take_command() noexcept {
  if (!to_kill_.empty()) {
    const WorkerProcess& worker = to_kill_.front();
    to_kill_.pop_front();
    using Kind = ServerCommand::Kind;
    return ServerCommand{worker.kill_reason == KillReason::task_timeout ? Kind::trace_and_kill : Kind::kill,
                         worker.id, samples_memory_};
  }
  if (std::exchange(has_close_command_, false)) return ServerCommand{ServerCommand::Kind::close};
  return std::nullopt;
}

std::unique_ptr<WorkerProcess> Supervisor::remove(WorkerProcess& worker, std::optional<int> status,
                                                  Clock::time_point now) noexcept {
  if (worker.stage == WorkerStage::forking) end_fork();
  set_deadline(worker, never);
  worker.to_kill.unlink();
  workers_.erase(workers_.iterator_to(worker));
  std::unique_ptr<WorkerProcess> removed(&worker);
  if (worker.id.is_dedicated()) return removed;
  slot_of(worker).worker = nullptr;
  --occupied_;
  if (worker.stage == WorkerStage::exiting) --exiting_;
  if (worker.stage >= WorkerStage::ready) --serving_;
  if (status && closing_ == Closing::no && !worker.id.is_spare) count_death(worker, *status, now);
  offer_slot(worker.id.index, status && slot_of(worker).failures.deaths == 0);
  if (occupied_ == 0 && is_giving_up() && !breakdown_) breakdown_ = start_failure_;
  return removed;
}

/// An initializer can fail, or leave its worker unable to begin any task. Either would repeat for ever.
void Supervisor::count_death(const WorkerProcess& worker, int status, Clock::time_point now) noexcept {
  Slot& slot = slot_of(worker);
  if (!std::exchange(slot.is_tried, true)) --untried_;
  const bool was_ready = worker.stage >= WorkerStage::ready;
  const std::optional<RunState> state = worker.run_state();
  const bool has_served =
      worker.stage == WorkerStage::exiting ||
      (was_ready && (worker.has_begun_a_task || !state || state->phase() > RunState::Phase::claiming));
  const bool has_failed = !has_served && died_of_itself(worker, status);

  // Failures beside a serving worker broke nothing, so the count begins when the last of those is gone.
  if (was_ready && !has_failed && serving_ == 0 && has_failed_starts_) {
    for (Slot& other : slots_) other.failures = {};
    start_failure_ = nullptr;
    has_failed_starts_ = false;
  }
  Failures& failures = slot.failures;
  if (has_served || worker.is_retiring || worker.kill_reason == KillReason::cancelled) {
    failures = {};
    return;
  }

  ++failures.deaths;
  if (has_failed) {
    ++failures.failed_starts;
    failures.retry_at = now + retry_delay(failures.failed_starts);
  } else {
    failures.killed_starts = was_ready || !policy_.has_initializer ? 0 : failures.killed_starts + 1;
    failures.retry_at = now + retry_delay(failures.deaths, std::chrono::milliseconds(64));
  }
  has_failed_starts_ |= has_failed || failures.killed_starts != 0;
  if (failures.failed_starts >= most_failed_starts || failures.killed_starts >= most_killed_starts) {
    start_failure_ = start_error_of(worker, status);
  }
}

std::exception_ptr Supervisor::start_error_of(const WorkerProcess& worker, int status) const noexcept {
  return start_error(worker, status, policy_.has_initializer, policy_.start_timeout);
}

void Supervisor::note_server_lost() noexcept {
  has_lost_server_ = true;
  breakdown_ = make_error([&] {
    return BrokenExecutor("the pool's fork server is gone, and its workers with it" +
                          (fork_error_ ? "; " + describe(fork_error_) : ""));
  });
}

}  // namespace isopool::detail
