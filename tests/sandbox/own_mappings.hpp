#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace isopool::test {

struct OwnMapping {
  std::span<char> bytes;
  std::string permissions;
  std::string name;
};

// A sandbox must let its workers read /proc for this.
inline std::vector<OwnMapping> list_own_mappings() {
  std::vector<OwnMapping> mappings;
  std::ifstream list("/proc/self/maps");
  for (std::string line; std::getline(list, line);) {
    OwnMapping& mapping = mappings.emplace_back();
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::string skipped;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> mapping.permissions >> skipped >>
        skipped >> skipped >> mapping.name;
    mapping.bytes = {reinterpret_cast<char*>(begin), end - begin};
  }
  return mappings;
}

}  // namespace isopool::test
