// What /proc tells about this process and its children.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

namespace isopool::os {

[[nodiscard]] std::vector<int> open_descriptors();
/// Such as "socket:[123]" or "/memfd:name (deleted)".
[[nodiscard]] std::string descriptor_target(int descriptor);

/// Zombies included.
[[nodiscard]] std::vector<pid_t> child_processes();

/// What RLIMIT_DATA counts, and the main stack.
[[nodiscard]] std::size_t data_bytes();

}  // namespace isopool::os
