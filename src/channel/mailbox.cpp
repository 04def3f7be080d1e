#include "channel/mailbox.hpp"

#include <algorithm>
#include <span>

#include "os/spinner.hpp"

namespace isopool::detail {

os::Descriptor ParentMailbox::create_file() { return MailboxPages::create_file("results"); }

ParentMailbox::ParentMailbox(const os::Descriptor& file)
    : pages_(file), ring_(status_.ring, control_.consumed), runs_(status_.runs, control_.run_consumed) {
  control_.wakes.store(wakes_, std::memory_order_relaxed);
  status_.run.store(RunState(RunState::Phase::idle).scrambled(), std::memory_order_relaxed);
}

void ParentMailbox::wake() noexcept {
  control_.wakes.store(++wakes_);
  os::futex_wake(control_.wakes, os::FutexScope::shared);
}

void ParentMailbox::ask_to_exit() noexcept {
  control_.is_to_exit.store(true);
  wake();
}

bool ParentMailbox::set_task_id(Bytes id) noexcept {
  if (id.size() > control_.task_id.size()) return false;
  std::ranges::copy(id, control_.task_id.begin());
  return true;
}

void ParentMailbox::answer(const Answer& answer) noexcept {
  owes_answer_ = false;
  // Its padding holds bytes of this process, and so stays behind.
  control_.answer.region = answer.region;
  control_.answer.error = answer.error;
  control_.answered.store(requests_taken_, std::memory_order_release);  // releases it to await_answer()
  os::futex_wake(control_.answered, os::FutexScope::shared);
}

void ParentMailbox::reply(const HostReply& reply) noexcept {
  control_.reply_kind = reply.kind;
  control_.reply_size = reply.bytes.size();
  copy_bytes(control_.reply.data(), reply.bytes.data(), reply.bytes.size());
  // This releases it to await_reply(). Each side stores and then loads, so one always sees the other.
  control_.replies.store(++replies_);
  if (status_.spinning_for.load() != scramble(replies_))
    os::futex_wake(control_.replies, os::FutexScope::shared);
}

void ParentMailbox::set_flow(Ticket ticket, const StreamFlow& flow) noexcept {
  // Each of the three only rises, so any mix of old and new is safe. The ticket releases the first ones.
  control_.flow_values.store(flow.values);
  control_.flow_bytes.store(flow.bytes);
  control_.flow_mode.store(flow.mode);
  control_.flow_ticket.store(ticket + 1);
  ++control_.flow_changes;
  os::futex_wake(control_.flow_changes, os::FutexScope::shared);
}

void ParentMailbox::request_stop(Ticket ticket, StopRequest request) noexcept {
  const Word word = ticket << 2 | static_cast<Word>(request);
  control_.stop.store(std::max(word, control_.stop.load(std::memory_order_relaxed)),
                      std::memory_order_relaxed);
  ++control_.requests;
}

bool ParentMailbox::mark_killed(RunState expected) noexcept {
  Word word = expected.scrambled();
  if (!status_.run.compare_exchange_strong(word, RunState(RunState::Phase::killed).scrambled())) return false;
  ++control_.requests;
  return true;
}

void ParentMailbox::mark_killed() noexcept {
  status_.run.store(RunState(RunState::Phase::killed).scrambled());
  ++control_.requests;
}

std::span<const CrashTrace::Frame> ParentMailbox::crash_frames() const noexcept {
  const std::span frames(status_.crash.frames);
  const std::size_t count = status_.crash.count.load();
  return frames.first(count <= frames.size() ? count : 0);
}

WorkerMailbox::WorkerMailbox(const os::Descriptor& file, Protection protection)
    : pages_(file), ring_(status_.ring, control_.consumed), runs_(status_.runs, control_.run_consumed) {
  pages_.confine(file, protection);
}

void WorkerMailbox::ask(const Request& request) noexcept {
  status_.request = request;
  status_.asked.store(
      scramble(++asked_));  // releases it to has_request(), and is ordered before the look at `wakeup_wanted`
}

Answer WorkerMailbox::await_answer() noexcept {
  os::Spinner spinner;
  while (control_.answered.load(std::memory_order_acquire) != asked_) {
    if (!spinner.spin()) os::futex_wait(control_.answered, asked_ - 1, os::FutexScope::shared);
  }
  return control_.answer;
}

HostReply WorkerMailbox::await_reply(const std::function<void()>& wake_parent) noexcept {
  const std::uint32_t before = replies_++;
  status_.spinning_for.store(scramble(replies_), std::memory_order_relaxed);
  for (os::Spinner spinner; control_.replies.load() == before;) {
    // Not at once: the thread that ran the last call usually comes to look within a microsecond.
    if (spinner.will_yield()) wake_parent();
    if (spinner.spin()) continue;
    status_.spinning_for.store(0);
    os::futex_wait(control_.replies, before, os::FutexScope::shared);
  }
  return {control_.reply_kind, std::span(control_.reply).first(control_.reply_size)};
}

}  // namespace isopool::detail
