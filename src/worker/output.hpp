// The next task may crash its worker, so a worker writes out what tasks have printed as it goes.
#pragma once

#include <array>

namespace isopool::detail {

/// Standard output and the C++ log streams, narrow and wide. Nearly free when they hold nothing.
void flush_standard_streams() noexcept;
/// False if that would do nothing. Only for a worker.
[[nodiscard]] bool has_standard_output() noexcept;

/// Words of which one changes when something is written to standard output, or the C++ streams get buffers of
/// their own. They do not tell of a write to such a buffer.
using OutputWords = std::array<const void*, 3>;
[[nodiscard]] OutputWords output_words() noexcept;
/// Whether `output_words()` could miss output.
[[nodiscard]] bool has_buffered_cpp_streams() noexcept;

/// Every stdio stream and Fortran unit as well.
void flush_all_streams() noexcept;
/// The same for any thread, which may be in the middle of a Fortran statement.
void flush_at_exit() noexcept;

/// In the host, so that what it has printed comes before what workers print.
void flush_before_workers_start();
/// In a new fork server. Drops what the host has buffered but not written, so that it is not written twice.
void forget_buffered_output();

}  // namespace isopool::detail
