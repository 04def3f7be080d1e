// Starts a fork server as a fresh run of the executable, with no help from the program: a small preloaded
// object lets the static initializers run, and then calls the server in place of main.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "isopool/timeout.hpp"
#include "os/descriptor.hpp"

namespace isopool::detail {

struct SpawnedServer {
  pid_t pid;
  os::Descriptor control;
  std::uintptr_t executable_begin;  // in its address space
};

/// What a sandbox's server gets in place of the program's own.
struct ServerSurroundings {
  std::vector<std::string> environment;
  std::array<int, 3> streams;
};

/// Returns once its static initializers have run. Throws BrokenExecutor if it cannot work, UnregisteredTask
/// if a library that it needs has changed on disk, and std::system_error if something has run out.
[[nodiscard]] SpawnedServer spawn_server(const os::Descriptor& heap_file, Timeout start_timeout,
                                         const ServerSurroundings* sandbox);

}  // namespace isopool::detail
