#pragma once

#include "channel/mailbox.hpp"

namespace isopool::detail {

/// From now on the worker answers the fork server's `trace_signal`. If the parent has marked it as killed, it
/// records its stack and ends. Otherwise the parent has seen all its threads wait for each other, and it does
/// the same unless a task has set a signal handler that could wake one.
void answer_trace_requests(WorkerMailbox& mailbox) noexcept;

}  // namespace isopool::detail
