// The start of a fork server that is a fresh run of the executable.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>

#include "os/modules.hpp"
#include "os/spawn_variable.hpp"

namespace isopool::detail {

/// The first message on its control socket. The server answers with an os::SpawnReply.
struct SpawnRequest {
  pid_t host = 0;
  int heap_file = -1;
  int preload_file = -1;
  int executable_file = -1;
  std::array<int, 3> stream_flags{};                // of the host's standard streams, as from F_GETFD
  std::array<os::Build, os::most_builds> builds{};  // of the host's libraries; the rest is zero
};

/// What the preloaded object calls. Hidden, so that each copy of isopool in a program starts its own.
[[gnu::visibility("hidden")]] extern const os::SpawnEntry spawn_entry;

}  // namespace isopool::detail
