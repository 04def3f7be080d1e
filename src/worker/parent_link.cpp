#include "worker/parent_link.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "os/pipe.hpp"

namespace isopool::detail {

void ParentLink::begin_run(Ticket ticket, std::uint32_t result_size, bool is_timed, std::size_t items) {
  std::optional<RunStart> start;
  while (!(start = mailbox.runs().try_begin(result_size, is_timed, items)))
    ask({.kind = Request::Kind::read_ring});
  publish(FrameKind::run_begins, ticket, *start);
  if (!calls.are_wakeups_deferred()) wake_parent();
}

std::uint32_t ParentLink::end_run(Ticket ticket) {
  publish(FrameKind::run_ends, ticket, mailbox.runs().mark());
  return mailbox.runs().end();
}

[[gnu::noinline]] void ParentLink::wake_parent() noexcept {
  const Word sleep = wakeup_wanted_.load();
  if (wakeup_in(sleep) == WakeupKind::none || woken_for_.exchange(sleep, std::memory_order_relaxed) == sleep)
    return;
  if (wakeup_in(sleep) == WakeupKind::waiters_futex) return pool().wake_waiter();
  const std::lock_guard lock(waking_);
  const os::Descriptor* const pipe = wakeup_.get();
  if (pipe == nullptr || !os::Pipe::notify(*pipe)) give_up();  // dying is the one way left to wake the parent
}

[[gnu::noinline]] Answer ParentLink::ask(const Request& request) {
  const std::lock_guard lock(asking_);
  mailbox.ask(request);
  if (mailbox.is_asleep()) note_self_wakeup();
  wake_parent();
  return mailbox.await_answer();
}

/// The parent takes any death but SIGKILL for the task's own doing.
void ParentLink::die_as_marked() const noexcept {
  if (mailbox.is_marked_killed()) ::kill(::getpid(), SIGKILL);
  give_up();
}

void ParentLink::give_up() noexcept { ::_exit(EXIT_FAILURE); }

}  // namespace isopool::detail
