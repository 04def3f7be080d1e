#pragma once

#include <memory>

namespace isopool::detail {

/// Has expired unless a future waits, directly or through others, for a Promise that is not set. A pool's
/// work ends by itself, but such a future may never.
using PromiseTrace = std::weak_ptr<const void>;

}  // namespace isopool::detail
