#pragma once

#include <algorithm>

#include "channel/item_mark.hpp"
#include "os/own_memory.hpp"
#include "os/usage.hpp"

namespace isopool::detail {

/// Measures the CPU time and memory of a worker's reported items.
class ItemMeter {
 public:
  void start(ItemMark& mark) noexcept {
    const bool is_reset = os::reset_peak_memory();
    const os::Usage own = os::Usage::of_this_process();
    const os::Usage children = os::Usage::of_children();
    earlier_peak_ = is_reset ? 0 : own.peak_memory;
    mark.cpu_time = own.cpu_time + children.cpu_time;
    mark.peak_memory = children.peak_memory;
  }

  void end(ItemMark& mark) const noexcept {
    const os::Usage own = os::Usage::of_this_process();
    mark.cpu_time = own.cpu_time + os::Usage::of_children().cpu_time;
    mark.peak_memory = own.peak_memory > earlier_peak_ ? own.peak_memory : os::resident_bytes();
  }

 private:
  std::size_t earlier_peak_ = 0;  // where it could not be reset; another task's peak is not to be reported
};

}  // namespace isopool::detail
