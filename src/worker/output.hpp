// A worker never exits in the ordinary way, so it writes out what tasks have printed as it goes.
#pragma once

namespace isopool::detail {

/// Standard output and the C++ log stream. Nearly free when they hold nothing.
void flush_standard_streams() noexcept;

/// Every stdio stream as well.
void flush_all_streams() noexcept;

}  // namespace isopool::detail
