// The executable and shared libraries in this address space.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace isopool::os {

struct Module {
  [[nodiscard]] bool contains(const void* pointer) const noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return begin <= address && address < end;
  }

  std::string name;  // empty for the executable
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

[[nodiscard]] std::vector<Module> loaded_modules();

/// Names a static object in any process of the same program, whatever its layout.
struct PortableAddress {
  std::string module;
  std::uint64_t offset = 0;
};

[[nodiscard]] std::optional<PortableAddress> to_portable(const void* pointer);
/// Null if the module is not loaded here.
[[nodiscard]] const void* from_portable(const PortableAddress& address);

}  // namespace isopool::os
