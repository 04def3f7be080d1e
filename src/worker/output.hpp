// The next task may crash its worker, so a worker writes out what tasks have printed as it goes.
#pragma once

#include <array>

namespace isopool::detail {

/// Flushes the standard C++ streams, narrow and wide, and every stdio stream. Nearly free when no file is
/// open and nothing has been printed.
void flush_c_and_cpp_streams() noexcept;

/// The pointers at these addresses change, in turn, when a stdio stream is opened, when the C++ streams get
/// buffers of their own, and when something is written to standard output. That holds from this call on.
using OutputWords = std::array<const void*, 3>;
[[nodiscard]] OutputWords watch_output() noexcept;
/// Whether there is a buffer that can be written to with no change in those pointers. An unbuffered `stderr`
/// does not count, though it could be given one: watching it would cost each item two instructions.
[[nodiscard]] bool has_unwatched_buffers() noexcept;

/// Flushes Fortran's units as well.
void flush_all_streams() noexcept;
/// The same for any thread, which may be in the middle of a Fortran statement.
void flush_at_exit() noexcept;

/// In the host, so that what it has printed comes before what workers print.
void flush_before_workers_start();
/// In a new fork server. Drops what the host has buffered but not written, so that it is not written twice.
void forget_buffered_output();

}  // namespace isopool::detail
