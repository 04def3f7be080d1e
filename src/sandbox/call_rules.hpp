// Which system calls a sandboxed worker may make. A call that no rule matches fails with ENOSYS, so that a
// newer C library falls back to an older one.
#pragma once

#include <cstdint>
#include <vector>

namespace isopool::detail {

struct CallRule {
  enum class Action : std::uint8_t {
    allow,
    refuse,  // with EPERM, where a library expects the call to exist
    hide,    // with ENOSYS even under `explain`, since the C library itself tries it
    forbid,  // it ends the task
  };

  /// Holds if the argument, under the mask, has that value. The kernel ignores the upper half of an `int`.
  struct Condition {
    unsigned argument = 0;
    std::uint64_t value = 0;
    std::uint64_t mask = 0xFFFF'FFFF;
  };

  const char* name;  // the architecture may lack it
  Action action;
  std::vector<Condition> conditions{};  // all must hold
};

/// Stands for the worker's pid in a condition. No pid is this high, and no other condition has this value.
inline constexpr std::uint32_t own_pid_mark = 0x7FED'0001;

[[nodiscard]] std::vector<CallRule> call_rules();

}  // namespace isopool::detail
