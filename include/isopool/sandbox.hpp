#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace isopool {

/// A Sandbox lists what the workers of a pool may use, even if a hostile input takes one of them over. They
/// have no network, cannot start a process, and can open only these paths and the system's libraries and
/// public data.
struct Sandbox {
  /// Workers may read these files and folders.
  std::vector<std::filesystem::path> read{};
  /// Workers may write and read these files and folders. The first folder is their `TMPDIR`.
  std::vector<std::filesystem::path> write{};
  /// Workers get these variables, each of the form `NAME=value`. From the program they inherit only the
  /// variables for the locale and the time zone.
  std::vector<std::string> environment{};
  /// One result, emitted value or call of a host function may take at most this many bytes in the program.
  std::size_t result_limit = std::size_t{256} << 20;
  /// If true, a refused system call ends the task with a SandboxViolation that names it. Use it for
  /// debugging.
  bool explain = false;
};

}  // namespace isopool
