#pragma once

#include <cstdint>

namespace isopool {

/// Says where the fork server of a process pool comes from. Workers are forked from that server.
enum class StartMethod : std::uint8_t {
  /// The server is a copy of the program as it is now, with its memory and any lock that another thread
  /// holds.
  fork,
  /// The server is a fresh run of the executable, which runs the static initializers but never `main`.
  spawn,
};

}  // namespace isopool
