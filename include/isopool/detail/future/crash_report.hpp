// What the errors of a dead worker know about it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace isopool::detail {

inline constexpr std::size_t longest_module_name = 103;

/// The module that held a frame's address in the worker.
struct FrameModule {
  std::string file_name{};   // empty for the executable
  std::uintptr_t begin = 0;  // zero if it was in none
  std::uint64_t build_id = 0;
};

struct CrashReport {
  int signal = 0;
  int exit_code = 0;
  pid_t pid = 0;
  std::string task_name{};
  /// Innermost first, as the worker had them. Naming them is slow, so it waits until somebody asks.
  std::vector<std::uintptr_t> addresses{};
  /// Used in place of `addresses` once those have been named, for another host.
  std::string named_trace{};
  /// For each of `addresses`, as far as the worker could tell.
  std::vector<FrameModule> modules{};
};

}  // namespace isopool::detail
