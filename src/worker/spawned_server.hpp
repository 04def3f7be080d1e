// The start of a fork server that is a fresh run of the executable.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <type_traits>

#include "os/modules.hpp"
#include "os/spawn_variable.hpp"

namespace isopool::detail {

/// The first message on its control socket. The server answers with an os::SpawnReply.
struct SpawnRequest {
  pid_t host = 0;
  int heap_file = -1;
  int preload_file = -1;
  int executable_file = -1;
  std::array<int, 3> stream_flags{};  // of the host's standard streams, as from F_GETFD
  /// For a sandbox: copies of its three standard streams, which a static initializer may have replaced.
  std::array<int, 3> sandbox_streams{-1, -1, -1};
  std::array<os::Build, os::most_builds> builds{};  // of the host's libraries; the rest is zero
};

static_assert(std::has_unique_object_representations_v<SpawnRequest>,
              "padding would carry stray bytes of the host");

/// What the preloaded object calls. Hidden, so that each copy of isopool in a program starts its own.
[[gnu::visibility("hidden")]] extern const os::SpawnEntry spawn_entry;

}  // namespace isopool::detail
