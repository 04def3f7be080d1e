// What signals do to a worker. It runs none of the host's handlers, but survives what the host would.
#pragma once

#include "os/signals.hpp"

namespace isopool::detail {

struct SignalSettings {
  /// As the calling thread of the host has them.
  [[nodiscard]] static SignalSettings capture() noexcept;
  /// In a new worker, which must block all signals until it has called `record_crashes_in()`.
  void apply() const noexcept;

  friend bool operator==(const SignalSettings&, const SignalSettings&) = default;

  os::SignalSet ignored;
  os::SignalSet handled;  // or blocked
};

/// Gives every signal its default action. With SIGCHLD ignored, children would be reaped unseen.
void forget_signal_handlers() noexcept;

/// Whether the library has set that handler, which then wakes no thread.
[[nodiscard]] bool is_workers_own_handler(const struct sigaction& action) noexcept;

}  // namespace isopool::detail
