#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "mpi/relay_job.hpp"

namespace isopool::detail::mpi {

/// Stands for rank 0's host functions in one rank's process pool. It passes their calls on in order with the
/// outcomes, so only rank 0 has to hold an item back. For the thread that calls MPI.
class HostRelay {
 public:
  explicit HostRelay(OutcomeQueue& outcomes) noexcept : outcomes_(outcomes) {}

  /// Returns the stand-in for a function that a command has named.
  [[nodiscard]] std::shared_ptr<Extent> note_mention(FunctionId function);
  /// Tells rank 0 of the stand-ins that have gone.
  void report_released(Message& reports);

  void report_call(OutcomeQueue::CalledHost& called, std::size_t result_limit, Message& reports);
  void reply(const command::Reply& reply, Payload payload, Scheduler& pool);

 private:
  class StandIn;
  struct KnownFunction {
    std::weak_ptr<HostTarget> stand_in;
    std::uint64_t mentions = 0;
  };

  OutcomeQueue& outcomes_;
  std::unordered_map<FunctionId, KnownFunction> functions_;
  std::unordered_map<HostCallId, std::unique_ptr<EncodedHostCall>> unanswered_;
  HostCallId next_call_ = 0;
};

}  // namespace isopool::detail::mpi
