// gfortran's runtime buffers its units apart from stdio. isopool does not depend on that runtime, but finds
// it wherever it is linked or loaded.
//
// A flush waits for the lock of each unit, which is held for a whole statement. That may be for good: if the
// pool is made, exit() is called or an exception is thrown inside a statement, or if another thread stays
// inside one.
#pragma once

namespace isopool::detail {

/// A worker calls this between tasks.
void flush_fortran_units() noexcept;
void flush_fortran_units_unless_locked() noexcept;
/// A task has ended by an exception, which may have left a statement unfinished.
void note_fortran_may_be_locked() noexcept;

/// The host calls this, so that the runtime and the kernel agree on each file's offset. It gives up on a
/// locked unit.
void flush_fortran_units_of_host();
/// In a new fork server, this drops what the host has buffered. If a unit is locked for good, workers leave
/// the units of that runtime alone.
void forget_fortran_output();

}  // namespace isopool::detail
