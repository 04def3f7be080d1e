#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace isopool::os {

[[nodiscard]] std::string demangle(const char* symbol);

/// Empty if the symbol table does not have it.
[[nodiscard]] std::string function_name(std::uintptr_t address);

/// A numbered line a frame, inlined ones too, with file and line where there is debug information.
[[nodiscard]] std::string describe_frames(std::span<const std::uintptr_t> addresses);

}  // namespace isopool::os
