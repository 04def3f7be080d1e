#pragma once

#include <cstdint>

namespace isopool::detail {

/// The call to a HostFunction that this thread is running.
struct RunningHostCall {
  static constinit inline thread_local const RunningHostCall* current = nullptr;

  std::uint64_t function;  // its name
  std::uint64_t tag;       // of the calling task
};

}  // namespace isopool::detail
