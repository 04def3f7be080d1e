#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include "isopool/detail/map/map_input.hpp"
#include "map/map_control.hpp"
#include "os/clock.hpp"

namespace isopool::detail {

/// Limits one period of reading a windowed map's input, so that results are looked at in between.
class ReadTimer final : public FillLimit {
 public:
  static constexpr std::chrono::milliseconds period{1};

  explicit ReadTimer(const MapControl& control) noexcept : control_(control) {}

  bool is_reached(bool at_chunk_end) noexcept override {
    ++items_;
    // The precise clock is read once a tick.
    const os::Clock::time_point tick = os::coarse_now();
    if (tick != std::exchange(last_tick_, tick) && elapsed() > period) is_over_ = true;
    return (is_over_ && at_chunk_end) || control_.is_interrupted();
  }

  [[nodiscard]] bool is_over() const noexcept { return is_over_; }
  /// Whether the items took more than a period each.
  [[nodiscard]] bool found_input_slow() const noexcept { return is_over_ && elapsed() / period >= items_; }

 private:
  [[nodiscard]] std::chrono::nanoseconds elapsed() const noexcept { return os::Clock::now() - start_; }

  const MapControl& control_;
  os::Clock::time_point start_ = os::Clock::now();
  os::Clock::time_point last_tick_ = os::coarse_now();
  std::ptrdiff_t items_ = 0;
  bool is_over_ = false;
};

}  // namespace isopool::detail
