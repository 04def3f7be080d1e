#pragma once

#include <cstdint>

#include "os/mutex.hpp"

namespace isopool::os {

/// Differs between a process and every child forked from it, at no cost in system calls. An object that
/// remembers it can tell that it is a child's copy.
[[nodiscard]] std::uint32_t process_epoch() noexcept;
[[nodiscard]] const std::uint32_t* process_epoch_address() noexcept;

/// Guards the library's global state. It is taken around every fork, so no child finds it held.
[[nodiscard]] Mutex& global_mutex() noexcept;

/// Held around calls that take a lock of the C or C++ runtime which a fork would leave held: those of the
/// global locale, message catalogues, exit handlers and a function's statics. It too is taken around every
/// fork. Its holder takes no other lock of the library's.
[[nodiscard]] Mutex& runtime_mutex() noexcept;

/// As `runtime_mutex()`, for the loader's list. The first symbol lookup holds that list while it reads all
/// debug information, so nobody may wait for it while holding a lock that a manager needs.
[[nodiscard]] Mutex& loader_mutex() noexcept;

}  // namespace isopool::os
