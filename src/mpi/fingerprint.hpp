// Tells builds apart. A task is known to another rank by its offset in a module, which means the same there
// only if the module is the same build.
#pragma once

#include <cstdint>

namespace isopool::detail::mpi {

/// Of the executable or library that is loaded at this address.
[[nodiscard]] std::uint64_t module_fingerprint(const void* address) noexcept;

/// Of the executable, and of isopool if that is a shared library.
[[nodiscard]] std::uint64_t program_fingerprint() noexcept;

}  // namespace isopool::detail::mpi
