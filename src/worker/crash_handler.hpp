#pragma once

#include "channel/mailbox.hpp"

namespace isopool::detail {

/// From now on a fatal signal records the stack's addresses in `trace`, then ends the process as it would
/// have.
void record_crashes_in(CrashTrace& trace);

}  // namespace isopool::detail
