#include "worker/worker.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "codec/code_id.hpp"
#include "future/describe.hpp"
#include "isopool/detail/codec/initializer.hpp"
#include "os/fork.hpp"
#include "os/signals.hpp"
#include "os/spinner.hpp"
#include "worker/crash_handler.hpp"
#include "worker/ending.hpp"
#include "worker/open_call.hpp"
#include "worker/output.hpp"
#include "worker/slice_run.hpp"

namespace isopool::detail {
namespace {

std::vector<Word> room_for_any_record() {
  std::vector<Word> record;
  record.reserve(words_for(largest_record));
  return record;
}

void unblock_signals() noexcept {
  const sigset_t none = os::set_of({});
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

Worker::Worker(const WorkerSpec& spec, WorkerId id, ParentLink& link, std::shared_ptr<RemoteHeap> heap,
               os::Descriptor descriptor_socket)
    : TaskContext(id.is_spare ? -1 : id.index, spec.rank.value_or(RankPlace()).spread(id.serial)),
      spec_(spec),
      link_(link),
      heap_(std::move(heap)),
      record_(room_for_any_record()),
      tasks_(link),
      is_actor_(id.is_dedicated()),
      descriptors_(std::move(descriptor_socket), id, spec, link),
      capture_(descriptors_, link.mailbox),
      memory_limit_(spec.memory_limit, spec.is_sandboxed),
      epoch_(os::process_epoch()),
      tasks_left_(is_actor_ ? SIZE_MAX : spec.max_tasks) {
  result_.descriptor_sender = &descriptors_;
  Heap::make_current(heap_);
}

void Worker::run() {
  initialize();
  take_calls();
  link_.publish({FrameKind::exiting});
  link_.wake_parent_for_results();
}

void Worker::take_calls() {
  constexpr unsigned zombie_check_interval = 256;
  for (unsigned slices_run = 0; tasks_left_ != 0 && take_call();) {
    idle_history_.note_work();
    run_slice(*this);
    if (++slices_run % zombie_check_interval == 0 && has_neglected_zombie()) retire();
  }
  tasks_left_ = 0;
  link_.wake_parent_for_results();  // an actor's destructor may take long
}

[[gnu::noinline]] bool Worker::retire() noexcept {
  if (is_actor_) return false;
  // Otherwise the parent would take the next call in its own queue for one that it has refused.
  if (std::exchange(tasks_left_, 0) != 0 && spec_.is_sandboxed) link_.publish({FrameKind::retiring});
  return true;
}

std::shared_ptr<EmitTarget> Worker::open_emitter(SaveValue save) {
  return emitter_ = std::make_shared<RingEmitter>(link_, *heap_, descriptors_, ticket_, save);
}

bool Worker::stop_requested() const noexcept {
  return was_stopped_ || link_.mailbox.stop_request_for(ticket_) == StopRequest::stop;
}

// It is read from the call's record only now, so that other tasks pay nothing.
std::uint64_t Worker::tag() const noexcept {
  return link_.mailbox.is_running() ? DecodedCall(record_).terms.tag : 0;
}

/// Tasks' orphans come to this process. Reaping them could steal the status of a child that a task still
/// means to wait for, so a worker whose zombies pile up retires instead.
bool Worker::has_neglected_zombie() noexcept {
  siginfo_t child{};
  ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
  return std::exchange(last_zombie_, child.si_pid) == child.si_pid && child.si_pid != 0;
}

void Worker::exit_if_forked() const noexcept {
  if (os::process_epoch() != epoch_) ::_exit(EXIT_SUCCESS);
}

void Worker::initialize() {
  // With no initializer, signals stay blocked until it is ready, so none can pass for a failed start.
  const bool has_initializer =
      !is_actor_ && (spec_.initializer != nullptr || spec_.initializer_call.size != 0);
  try {
    if (has_initializer) {
      record_terminations();
      unblock_signals();
      call_initializer();
    }
    exit_if_forked();
    memory_limit_.set_baseline();
  } catch (...) {
    exit_if_forked();
    if (memory_limit_.allowance() != 0) memory_limit_.lift();
    flush_all_streams();
    const std::string cause = describe(std::current_exception()).substr(0, inline_limit);
    link_.publish({FrameKind::initializer_failed, 0, std::as_bytes(std::span(cause))});
    ParentLink::give_up();
  }
  flush_all_streams();
  die_with_parent();
  if (has_initializer) record_only_faults();
  link_.publish(FrameKind::ready, 0, ::getpid());
  if (!has_initializer) unblock_signals();
}

void Worker::call_initializer() {
  if (spec_.initializer != nullptr) return (*spec_.initializer)();
  const std::shared_ptr<Extent> record = heap_->borrow(spec_.initializer_call, Use::scratch);
  // The parent keeps the arrays for as long as the pool.
  const OpenCall open({reinterpret_cast<const Word*>(record->map(false)), words_for(record->region.size)},
                      *heap_, descriptors_);
  if (open.failure) std::rethrow_exception(open.failure);
  call_without_arguments(tasks_.resolve(open.call.entry), open.task, open.arrays);
}

bool Worker::take_call() {
  constexpr std::uint64_t streaming_words = 48;  // sixteen tiny results
  constexpr std::chrono::microseconds streaming_pause{5};
  CallQueueReader& calls = link_.calls;
  Deadline idle_end = never;
  for (os::Spinner spinner = idle_history_.spinner();;) {
    if (values_.has_releases()) {
      link_.wake_parent_for_results();  // a destructor may take long
      values_.drop_released();
      exit_if_forked();
    }
    const Ticket seen = calls.known_tail();
    const auto offer = calls.peek();
    os::Spinner::note_arrivals(calls.known_tail() - seen);
    if (link_.mailbox.is_to_retire()) return false;  // read second, so that it is as new as the offer
    if (offer) {
      link_.wake_parent_unless_deferred();
      if (offer->is_damaged) {
        if (is_actor_ || spec_.is_sandboxed) ParentLink::give_up();  // it is to run its calls in order
        link_.publish({FrameKind::damaged_claim, offer->ticket});
        calls.skip();
        continue;
      }
      ticket_ = offer->ticket;
      link_.enter(RunState(RunState::Phase::claiming, ticket_));
      if (calls.take(record_)) return true;
      continue;
    }
    if (link_.mailbox.is_to_exit() || has_passed(idle_end)) return false;
    // With results piling up, calls are streaming in and nobody waits for the next one.
    const bool is_streaming = !spinner.will_yield() && link_.mailbox.ring().unread_words() > streaming_words;
    // Otherwise not at once: a submitter usually comes to collect for itself within a microsecond.
    if (is_streaming || spinner.will_yield()) {
      link_.wake_parent_for_results();
      if (calls.has_backlog()) link_.wake_parent();
    }
    if (is_streaming && spinner.spin_for(streaming_pause)) continue;
    if (!spinner.spin()) {
      const auto has_work = [&] {
        return calls.peek().has_value() || link_.mailbox.is_to_exit() || link_.mailbox.is_to_retire() ||
               values_.has_releases();
      };
      if (!is_actor_) idle_end = std::min(idle_end, deadline_after(spec_.idle_timeout));
      idle_history_.begin_sleep();
      // The request to exit wakes it without listing it as active, but its destructors may yet ask for
      // something.
      if (!link_.mailbox.sleep_unless(has_work, idle_end) || link_.mailbox.is_to_exit())
        link_.note_self_wakeup();
      idle_history_.end_sleep();
      spinner = idle_history_.spinner();
    }
  }
}

}  // namespace isopool::detail
