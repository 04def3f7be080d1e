#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace isopool::os {

struct MappedRange {
  [[nodiscard]] bool overlaps(std::uintptr_t address, std::size_t length) const noexcept {
    const auto first = reinterpret_cast<std::uintptr_t>(begin);
    return address < first + size && first < address + length;
  }

  std::byte* begin = nullptr;
  std::size_t size = 0;
  int protection = 0;
  bool is_shared = false;
  off_t offset = 0;
  std::tuple<unsigned, unsigned, unsigned long> file;  // the two numbers of its device, and its inode
  // Only smaps has these.
  bool has_own_pages = false;
  bool may_become_writable = false;
};

/// Reads the `maps` or `smaps` file of a process.
[[nodiscard]] std::vector<MappedRange> read_ranges(const std::string& path);

/// Moves this process's mappings of a file over to this descriptor, with their contents and protection. A
/// mapping keeps the open file that it was made from, and so that one's lock. No other thread may be running.
void remap_file(int descriptor);

/// Puts a private copy in the place of each shared mapping through which this process could write. Throws
/// std::system_error.
void unshare_writable_mappings();

}  // namespace isopool::os
