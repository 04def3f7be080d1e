#include "process/manager.hpp"

#include <poll.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "future/out_of_memory.hpp"
#include "future/sleeper.hpp"
#include "os/clock.hpp"
#include "process/crash_report.hpp"

namespace isopool::detail {

Manager::Manager(Scheduler& scheduler, ServerSession& session, PoolParts& parts, Wakeup& wakeup,
                 EventCount& supervised, bool may_be_static)
    : scheduler_(scheduler),
      session_(session),
      parts_(parts),
      wakeup_(wakeup),
      supervised_(supervised),
      timer_(os::Descriptor::adopt(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                                   "make a timer")),
      deadlocks_(scheduler, parts.supervisor, parts.active, may_be_static) {
  events_.add(timer_.get());
  events_.add(session.descriptor_socket().get());
}

void Manager::run() noexcept {
  const OwnThread own(scheduler_);
  for (bool has_events = false;;) {
    {
      const Scheduler::Lock lock(scheduler_);
      alarm_ = at_once;
      wakeup_.begin_round();
    }
    if (has_events) read_events();
    const Wakeup::Pace pace =
        has_events ? Wakeup::Pace::sleep : wakeup_.poll_for_a_while(supervisor_, idle_history_);
    Deadline alarm = at_once;
    {
      const Scheduler::Lock lock(scheduler_);
      const Clock::time_point now = Clock::now();
      wakeup_.collect();  // a deadline must not strike what has just been reported
      scheduler_.handle_deadlines(now);
      supervisor_.enforce_deadlines(now);
      parts_.pool_lane->check_claims(now);
      parts_.assigner.rebalance(now);
      deadlocks_.look(now, [this](WorkerId id) ISOPOOL_LOCKS_UNCHECKED {
        send({ServerCommand::Kind::ask_if_deadlocked, id});
      });
      while (const std::optional<ServerCommand> command = supervisor_.take_command()) send(*command);
      if (supervisor_.take_stuck_server(now)) session_.server()->kill();
      if (const std::optional<WorkerId> id = supervisor_.take_start(now)) start_worker(*id);
      parts_.recovery.check_for_breakdown(*parts_.pool_lane);
      if (supervisor_.has_tried_all() || supervisor_.fork_error() || scheduler_.pool_lane().is_closing())
        supervised_.notify();
      const Deadline next_round = wakeup_.end_round(pace);
      if (is_done()) return;
      alarm_ = alarm = std::min(next_round, next_deadline());
    }
    WokenBy cause = sleep_until(alarm);
    for (std::optional<Deadline> next;
         cause == WokenBy::time && pace == Wakeup::Pace::sleep && (next = renew_alarm());)
      cause = sleep_until(*next);
    has_events = cause == WokenBy::server;
  }
}

/// Returns nothing if there is work for a round. A round would ask for a wake-up afresh, and need another
/// second look.
std::optional<Deadline> Manager::renew_alarm() noexcept {
  const Scheduler::Lock lock(scheduler_);
  const Clock::time_point now = Clock::now();
  if (wakeup_.look_again(now) || next_deadline() <= now) return std::nullopt;
  return alarm_ = next_deadline();
}

Manager::WokenBy Manager::sleep_until(Deadline alarm) noexcept {
  std::array<pollfd, 3> watched{{{session_.wakeup().reader.get(), POLLIN, 0},
                                 {events_.descriptor().get(), POLLIN, 0},
                                 {has_server_ ? session_.socket().get() : -1, POLLIN, 0}}};
  idle_history_.begin_sleep();
  {
    const Sleeper sleeper;
    os::poll_until(watched, alarm);
  }
  idle_history_.end_sleep();
  if (watched[0].revents != 0) session_.wakeup().drain();
  if (watched[1].revents != 0) {
    events_.for_each_ready([&](int descriptor, bool has_data) {
      if (std::uint64_t expiries = 0; descriptor == timer_.get()) {
        [[maybe_unused]] const ssize_t size = ::read(descriptor, &expiries, sizeof expiries);
      } else if (descriptors_.try_serve_sandboxed(descriptor)) {
        return;
      } else if (descriptor != session_.descriptor_socket().get()) {
        output_.handle(descriptor, has_data);
      } else if (!descriptors_.serve(session_.descriptor_socket())) {
        events_.remove(descriptor);
      }
    });
  }
  return watched[2].revents != 0 ? WokenBy::server : watched[0].revents != 0 ? WokenBy::pipe : WokenBy::time;
}

void Manager::advance_alarm(Deadline alarm) noexcept {
  alarm_ = alarm;
  if (alarm == at_once) {
    os::Pipe::notify(session_.wakeup().writer);
  } else {
    const itimerspec once{.it_interval = {}, .it_value = os::to_timespec(alarm.time_since_epoch())};
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }
}

void Manager::read_events() noexcept {
  ServerEvent event;
  os::Transfer transfer{};
  while ((transfer = os::receive(session_.socket(), event, os::Blocking::no)) == os::Transfer::done)
    handle(event);
  if (transfer != os::Transfer::closed) return;

  session_.server()->await_death();
  has_server_ = false;
  const Scheduler::Lock lock(scheduler_);
  supervisor_.note_server_lost();
  parts_.recovery.check_for_breakdown(*parts_.pool_lane);
  while (!supervisor_.workers().empty()) {
    std::unique_ptr<WorkerProcess> dead =
        parts_.recovery.handle_death(*supervisor_.workers().begin(), W_EXITCODE(0, SIGKILL), Clock::now());
    const Scheduler::Unlock unlock(scheduler_);
    dead.reset();
  }
}

void Manager::handle(const ServerEvent& event) noexcept {
  const std::exception_ptr refusal =
      event.kind == ServerEvent::Kind::not_started ? fork_error(event) : nullptr;
  std::unique_ptr<WorkerProcess> dead;  // unmapped after the lock
  const Scheduler::Lock lock(scheduler_);
  WorkerProcess* const worker = supervisor_.find(event.worker);
  if (worker == nullptr) return;  // the death of one that did not start
  switch (event.kind) {
    case ServerEvent::Kind::taking_locks:
    case ServerEvent::Kind::locks_taken:
      return;  // never sent to a pool
    case ServerEvent::Kind::started:
      return supervisor_.note_started(*worker, event.pid, Clock::now());
    case ServerEvent::Kind::not_started:
      dead = note_fork_failure(event.worker, &worker->dispatcher->lane, refusal);
      return;
    case ServerEvent::Kind::died:
      worker->pid = event.pid;
      worker->death = event;
      if (worker->watch.was_asked && worker->link.says_deadlocked())
        supervisor_.kill(*worker, KillReason::deadlock);
      dead = parts_.recovery.handle_death(*worker, event.code, Clock::now());
  }
}

void Manager::send(const ServerCommand& command) noexcept {
  const Scheduler::Unlock unlock(scheduler_);
  // A lost kill would leave its task running, so this waits until the kernel has memory for it.
  while (session_.send(command, os::Blocking::yes) == os::Transfer::failed) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Manager::start_worker(WorkerId id) noexcept {
  const std::shared_ptr<Lane> lane = id.is_dedicated() ? std::move(parts_.lanes_to_start.front()) : nullptr;
  if (lane) parts_.lanes_to_start.pop_front();
  const os::Descriptor& queue = parts_.pool_lane->calls.queue().file();
  std::unique_ptr<WorkerProcess> worker;
  try {
    const Scheduler::Unlock unlock(scheduler_);
    const os::Descriptor mailbox = ParentMailbox::create_file();
    const WorkerSpec& spec = session_.spec();
    const std::shared_ptr<OwnedHeap> window =
        spec.is_sandboxed ? session_.windows()->make_window(spec.memory_limit) : nullptr;
    worker = parts_.make_worker(id, lane.get(), mailbox, window, session_.initializer_loans());
    // A queue for one worker keeps no descriptor, so that the limit on those does not limit the actors.
    const os::Descriptor own_queue =
        lane || window ? worker->dispatcher->calls.queue().take_file() : os::Descriptor();
    std::vector<int> descriptors{mailbox.get(), queue.get(), (own_queue ? own_queue : queue).get()};
    const os::Descriptor own_socket = window ? descriptors_.open_socket_for(id) : os::Descriptor();
    if (window) descriptors.insert(descriptors.end(), {window->file->get(), own_socket.get()});
    // The worker must be known before it can take a call, which a thread that collects may then hear of.
    {
      const Scheduler::Lock lock(scheduler_);
      parts_.add_worker(std::move(worker), spec.max_tasks, Clock::now());
    }
    session_.start_worker(id, std::move(descriptors));
  } catch (const std::exception&) {
    worker = note_fork_failure(id, lane.get(), current_error());
  }
}

std::unique_ptr<WorkerProcess> Manager::note_fork_failure(WorkerId id, Lane* lane,
                                                          const std::exception_ptr& error) noexcept {
  if (id.is_dedicated()) scheduler_.end_lane(*lane, actor_lost("its worker could not be started", error));
  WorkerProcess* const worker = supervisor_.find(id);
  std::unique_ptr<WorkerProcess> dead =
      worker != nullptr ? parts_.recovery.handle_death(*worker, std::nullopt, Clock::now()) : nullptr;
  if (id.is_spare) {
    supervisor_.forget_spare_order();
    scheduler_.relief.note_spare_failure(error);
  } else if (!id.is_dedicated()) {
    supervisor_.note_fork_failure(error, scheduler_.unfinished() != 0 || insists_on_workers_, Clock::now());
  }
  return dead;
}

}  // namespace isopool::detail
