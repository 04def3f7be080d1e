#pragma once

#include <cstddef>

namespace isopool::detail {

/// Keeps threads from using up the address space with malloc's arenas.
void limit_malloc_arenas() noexcept;

/// Sets limits that a process without capabilities cannot raise again. They leave room for `memory_limit` on
/// top of what is in use now. Throws std::system_error.
void set_hard_limits(std::size_t memory_limit);

}  // namespace isopool::detail
