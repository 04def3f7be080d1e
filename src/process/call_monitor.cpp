#include "process/call_monitor.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "codec/flow_bytes.hpp"
#include "process/call_table.hpp"
#include "process/supervisor.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {
namespace {

/// Keeps differences of marks from overflowing.
void bring_within(ItemMark& mark, Clock::time_point earliest, Clock::time_point latest) noexcept {
  using std::chrono::nanoseconds;
  mark.time = std::clamp(mark.time, earliest, std::max(earliest, latest));
  mark.cpu_time = std::clamp<nanoseconds>(mark.cpu_time, nanoseconds(0), std::chrono::years(100));
}

}  // namespace

void CallMonitor::follow() noexcept {
  if (worker_.stage != WorkerProcess::Stage::ready) return;
  const PostedCall* const call = calls_.first_open();
  const bool is_met = demand_ && calls_.find(demand_->ticket) == nullptr;
  const bool is_same =
      call != nullptr ? item_ && item_->ticket == call->ticket && item_->index == call->done : !item_;
  if (is_same && !is_met) return;
  if (is_met) demand_.reset();
  if (!is_same) {
    item_.reset();
    pacer_.end_item();
  }
  if (!is_same && call != nullptr) {
    item_ = {call->ticket, call->done};
    if (const TaskTerms& terms = terms_of(*call->slice.job); terms.has_time_limit()) {
      item_->latest_start = Clock::now() + start_grace;
      item_->limit = terms.time_limit(item_->latest_start);
    }
  }
  set_deadline();
}

void CallMonitor::set_deadline() noexcept {
  if (!item_) return supervisor_.set_task_deadline(worker_, RunState(RunState::Phase::idle), never);
  const RunState running(RunState::Phase::running, item_->ticket, item_->index);
  if (demand_ && demand_->time < item_->limit)
    return supervisor_.set_task_deadline(worker_, running, demand_->time, demand_->reason);
  supervisor_.set_task_deadline(worker_, running, item_->limit);
}

void CallMonitor::demand_end(Ticket ticket, KillReason reason) noexcept {
  follow();
  if (!demand_) demand_ = {ticket, reason, Clock::now()};
  demand_->ticket = std::max(demand_->ticket, ticket);
  set_deadline();
}

bool CallMonitor::is_next(const PostedCall& call) noexcept {
  follow();
  return worker_.stage == WorkerProcess::Stage::ready && item_->ticket == call.ticket && !awaits_reply_;
}

bool CallMonitor::may_end(const PostedCall& call) const noexcept {
  // A caller may have been told that the task ends cancelled. An honest worker cannot leave the state that it
  // was killed in, but in a chunk that may be the one just before an outcome.
  return !worker_.killed_in || !worker_.killed_in->names(call.ticket) || is_batch(*call.slice.job);
}

[[gnu::noinline]] bool CallMonitor::admit(const ValueRow& /*results*/, const PostedCall& call) noexcept {
  return is_next(call) && may_end(call);
}

bool CallMonitor::admit(CallEvent& event, const PostedCall& call) noexcept {
  if (!is_next(call)) return false;
  const Job& job = *call.slice.job;
  if (std::holds_alternative<event::Outcome>(event) || std::holds_alternative<event::Returned>(event))
    return may_end(call);
  if (auto* const started = std::get_if<event::Started>(&event)) return admit_start(started->mark, job);
  if (const auto* const emitted = std::get_if<event::Emitted>(&event))
    return emitted->failure ? !std::exchange(item_->has_failed_to_emit, true)
                            : admit_value(emitted->payload, job);
  if (const auto* const called = std::get_if<event::CalledHost>(&event)) return admit_host_call(*called);
  if (auto* const so_far = std::get_if<EmittedSoFar>(&event)) {
    *so_far = item_->emitted;
    return std::exchange(item_->full_after, so_far->values) != so_far->values;
  }
  if (auto* const ended = std::get_if<event::Ended>(&event)) {
    if (!worker_.item.start) return false;
    bring_within(ended->mark, worker_.item.start->time, Clock::now());
  }
  return true;
}

bool CallMonitor::admit_start(ItemMark& mark, const Job& job) noexcept {
  if (worker_.item.start) return false;
  bring_within(mark, made_, std::min(Clock::now(), item_->latest_start));
  item_->limit = terms_of(job).time_limit(mark.time);
  set_deadline();
  return true;
}

bool CallMonitor::admit_value(const Payload& value, const Job& job) noexcept {
  EmittedSoFar& so_far = item_->emitted;
  if (stream_of(job) == nullptr || !scheduler_.flow_of(job).has_room(so_far.values, so_far.bytes))
    return false;
  so_far = {so_far.values + 1, so_far.bytes + flow_bytes(value)};
  return true;
}

bool CallMonitor::admit_host_call(const event::CalledHost& call) noexcept try {
  awaits_reply_ = call.kind != HostCall::Kind::post;
  if (call.kind == HostCall::Kind::paced_post) pacer_.note_wait(call.function->name());
  return awaits_reply_ || !pacer_.must_wait(call.function->name(), flow_bytes(call.arguments));
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace isopool::detail
