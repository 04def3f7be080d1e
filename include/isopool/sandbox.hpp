#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace isopool {

/// What the workers of a pool may use, even if an input takes one of them over. They have no network, start
/// no process, and open only these paths and the system's libraries and public data.
struct Sandbox {
  /// Files and folders that workers may read.
  std::vector<std::filesystem::path> read{};
  /// Files and folders that workers may write and read. The first folder is their `TMPDIR`.
  std::vector<std::filesystem::path> write{};
  /// Entries of the form `NAME=value`. Workers inherit only the variables of locale and time zone.
  std::vector<std::string> environment{};
  /// Bytes that one result, emitted value or host call may take in the program.
  std::size_t result_limit = std::size_t{256} << 20;
  /// For debugging: a refused system call ends the task, with a SandboxViolation that names it.
  bool explain = false;
};

}  // namespace isopool
