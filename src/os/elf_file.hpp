#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace isopool::os {

/// The file of an executable or library, mapped for reading. Unlike a Mapping, it takes no lock that a pool
/// needs.
class ElfFile {
 public:
  /// It is empty if the path names no readable, regular file. Throws std::system_error for want of
  /// descriptors or memory.
  explicit ElfFile(const std::string& path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  /// Returns the start of the file, or null if it is not in the ELF format.
  [[nodiscard]] const ElfW(Ehdr) * header() const noexcept;

  [[nodiscard]] bool has(std::size_t offset, std::size_t size) const noexcept {
    return offset <= bytes_.size() && size <= bytes_.size() - offset;
  }

  /// It is empty unless those bytes lie within the file.
  template <class T>
  [[nodiscard]] std::span<const T> table(std::size_t offset, std::size_t size) const noexcept {
    if (!has(offset, size) || offset % alignof(T) != 0) return {};
    return {reinterpret_cast<const T*>(bytes_.data() + offset), size / sizeof(T)};
  }

  /// Returns the symbol of the function at that address, which is empty if there is none.
  [[nodiscard]] std::string function_at(std::uintptr_t address) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace isopool::os
