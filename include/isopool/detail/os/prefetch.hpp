#pragma once

namespace isopool::os {

inline void prefetch_to_read(const void* address) noexcept { __builtin_prefetch(address); }

/// Takes a cache line from other CPUs ahead of a write. On x86 the built-in would only fetch it for reading.
inline void prefetch_to_write(const void* address) noexcept {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace isopool::os
