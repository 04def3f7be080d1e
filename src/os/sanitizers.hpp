// Whether the program runs under a sanitizer, which it may even if isopool was built without one.
#pragma once

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" [[gnu::weak]] void __asan_init();
extern "C" [[gnu::weak]] void __tsan_init();
// NOLINTEND(*-reserved-identifier, *-identifier-naming, cert-dcl*)

namespace isopool::os {

[[nodiscard]] inline bool has_address_sanitizer() noexcept { return &__asan_init != nullptr; }
[[nodiscard]] inline bool has_thread_sanitizer() noexcept { return &__tsan_init != nullptr; }

}  // namespace isopool::os
