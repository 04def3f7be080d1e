// gfortran's runtime buffers its units apart from stdio. isopool does not depend on that runtime, but finds
// it wherever it is linked or loaded.
//
// A flush waits for the lock of each unit, which is held for a whole statement. That may be for good: if the
// pool is made or exit() is called inside a statement, or if another thread was inside one at the fork.
#pragma once

namespace isopool::detail {

/// For a worker, between tasks.
void flush_fortran_units() noexcept;
void flush_fortran_units_unless_locked() noexcept;

/// For the host. It does not wait for a lock.
void flush_fortran_standard_output();
/// For a new fork server. Drops what the host has buffered. If a unit is locked for good, workers leave the
/// units of that runtime alone.
void forget_fortran_output();

}  // namespace isopool::detail
