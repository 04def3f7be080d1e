#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "isopool/sandbox.hpp"
#include "os/descriptor.hpp"

namespace isopool::detail {

/// What the kernel is to hold a pool's workers to. The program makes it once, and the fork server passes it
/// on.
struct Confinement {
  /// Throws SandboxUnavailable, or std::system_error for a path that cannot be opened.
  [[nodiscard]] static Confinement prepare(const Sandbox& sandbox);

  /// Does once, in the fork server, what its workers can inherit.
  static void set_up_server() noexcept;

  /// Confines this process for good, which must have one thread. It keeps its standard streams and the `kept`
  /// descriptors. After an exception the process must run no task.
  void enter(std::vector<int> kept, std::size_t memory_limit);

  std::vector<std::uint64_t> filter;
  os::Descriptor ruleset;
};

/// Lets the holders of a pipe or memory file open it again only for what that descriptor allows. Landlock
/// governs neither, so through /proc/self/fd a worker could otherwise read what the others write. It leaves
/// any other file as it is.
void limit_reopening(const os::Descriptor& file);

/// Gives a write end of a pipe flags of its own, so that this process cannot make another's writes block or
/// fail.
void take_own_write_end(int number);

}  // namespace isopool::detail
