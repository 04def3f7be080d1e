// How much memory this process uses, from /proc/self.
#pragma once

#include <cstddef>

namespace isopool::os {

/// In bytes.
struct OwnMemory {
  std::size_t addresses = 0;  // what RLIMIT_AS counts
  std::size_t resident = 0;
  std::size_t data = 0;  // what RLIMIT_DATA counts, and the main stack
};

/// Throws std::system_error, and allocates only then.
[[nodiscard]] OwnMemory own_memory();
/// Zero if it cannot be read.
[[nodiscard]] std::size_t resident_bytes() noexcept;

/// Lowers this process's peak to what is resident now. A process that is not dumpable may not.
[[nodiscard]] bool reset_peak_memory() noexcept;

/// Opens the files of these for good, in a process that is about to lose the right to, and never forks.
void hold_own_memory_files();

}  // namespace isopool::os
