#include "mpi/host_relay.hpp"

#include <utility>

namespace isopool::detail::mpi {

class HostRelay::StandIn final : public HostTarget {
 public:
  StandIn(FunctionId function, OutcomeQueue& outcomes) noexcept : function_(function), outcomes_(outcomes) {}

  void accept(std::unique_ptr<EncodedHostCall> call, Scheduler& pool) ISOPOOL_LOCKED override {
    pool.host_queues.note_arrival(*call);
    const SliceId slice = static_cast<const RelayJob*>(call->slice.job)->slice();
    outcomes_.add(OutcomeQueue::CalledHost{slice, std::move(call), shared_from_this()});
  }
  [[nodiscard]] std::uint64_t original_name() const noexcept override { return function_; }

 private:
  FunctionId function_;
  OutcomeQueue& outcomes_;
};

std::shared_ptr<Extent> HostRelay::note_mention(FunctionId function) {
  KnownFunction& known = functions_[function];
  ++known.mentions;
  std::shared_ptr<HostTarget> stand_in = known.stand_in.lock();
  if (stand_in) return stand_in;
  known.stand_in = stand_in = std::make_shared<StandIn>(function, outcomes_);
  HostExtent::list(stand_in);
  return stand_in;
}

void HostRelay::report_released(Message& reports) {
  std::erase_if(functions_, [&](const auto& known) {
    const bool is_gone = known.second.stand_in.expired();
    if (is_gone) reports.put(Report(report::Released{known.first, known.second.mentions}));
    return is_gone;
  });
}

void HostRelay::report_call(OutcomeQueue::CalledHost& called, std::size_t result_limit, Message& reports) {
  EncodedHostCall& call = *called.call;
  const bool is_too_large = exceeds(call.arguments, result_limit);
  if (is_too_large) call.arguments.clear();
  reports.put(Report(report::CalledHost{++next_call_, called.function->original_name(), call.kind,
                                        called.slice, call.slice.first, call.slice.count, is_too_large}));
  reports.put_payload(std::exchange(call.arguments, {}));
  if (call.kind != HostCall::Kind::post) unanswered_.emplace(next_call_, std::move(called.call));
}

void HostRelay::reply(const command::Reply& reply, Payload payload, Scheduler& pool) {
  const std::unique_ptr<EncodedHostCall> call = std::move(unanswered_.extract(reply.call).mapped());
  call->outcome = reply.outcome;
  call->reply = std::move(payload);
  const Scheduler::Lock lock(pool);
  pool.host_queues.answer(*call);
}

}  // namespace isopool::detail::mpi
