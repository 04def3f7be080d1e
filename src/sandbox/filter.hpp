// The seccomp filter. libseccomp compiles it in the program, which loads that library only then.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace isopool::detail {

/// Returns BPF, one instruction a word. With `explain`, a refused call ends the task. Throws
/// SandboxUnavailable or std::system_error.
[[nodiscard]] std::vector<std::uint64_t> compile_filter(bool explain);

/// Writes this process's pid into the filter, and binds the process to it for good.
void load_filter(std::span<std::uint64_t> filter);

/// Such as "execve". Empty if this architecture has no such call, or if no filter has been compiled.
[[nodiscard]] std::string system_call_name(int number);

}  // namespace isopool::detail
