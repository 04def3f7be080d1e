#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace isopool {

/// Says how far a map has got, in items.
struct Progress {
  /// This many items have finished, including those that failed. A cancelled item does not count.
  std::size_t done = 0;
  /// This many items have failed.
  std::size_t failed = 0;
  /// This is the length of the input. It is empty while that is unknown.
  std::optional<std::size_t> total = std::nullopt;

  friend bool operator==(const Progress&, const Progress&) = default;
};

/// Returns a `MapOptions::on_progress` that writes the count, failures, rate and time left to standard error.
/// It redraws one line on a terminal, and writes a few plain lines anywhere else. Its clock starts with this
/// call, so make a new one for each map.
[[nodiscard]] std::function<void(const Progress&)> progress_bar();

}  // namespace isopool
