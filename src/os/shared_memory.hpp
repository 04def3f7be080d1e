// Memory that has no name: it goes when its last descriptor and mapping do, however their holders end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "os/descriptor.hpp"

namespace boost::interprocess {
class mapped_region;
}

namespace isopool::os {

/// Starts the name of each of our memory files, as /proc shows it.
inline constexpr std::string_view memory_file_prefix = "isopool-";

/// A multiple of every page size that Linux uses, so that layouts can be constants.
inline constexpr std::size_t page_granule = std::size_t{64} << 10;

/// Zero-filled, and sealed against shrinking, which would turn reads of it into SIGBUS.
[[nodiscard]] Descriptor create_memory_file(std::string_view purpose, std::uint64_t size);
/// The same, but no holder can change its size or its seals.
[[nodiscard]] Descriptor create_fixed_file(std::string_view purpose, std::uint64_t size);
/// An empty one. It is sealed only if it can have holes, since otherwise shrinking is the one way to free
/// pages.
[[nodiscard]] Descriptor create_sparse_file(std::string_view purpose);
/// Throws rather than pass the file size limit, which would raise SIGXFSZ.
void grow_memory_file(const Descriptor& file, std::uint64_t size);
[[nodiscard]] std::uint64_t memory_file_size_limit() noexcept;
/// Gives the pages back to the system, in every process that maps them. False if the system refuses, as
/// gVisor does.
bool free_pages(const Descriptor& file, std::uint64_t offset, std::uint64_t size) noexcept;
[[nodiscard]] bool is_sealed(const Descriptor& file) noexcept;
/// False if the file is sealed.
bool shrink_memory_file(const Descriptor& file, std::uint64_t size) noexcept;

[[nodiscard]] std::size_t page_size() noexcept;

enum class Access : std::uint8_t { none, read, read_write };

class Mapping {
 public:
  enum class InChildren : bool { absent, inherited };

  Mapping(const Descriptor& file, std::uint64_t offset, std::size_t size, Access access, InChildren children);
  Mapping(Mapping&&) noexcept;
  Mapping& operator=(Mapping&&) noexcept;
  ~Mapping();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  void protect(const void* begin, std::size_t size, Access access) const;
  /// Makes the first bytes of a mapping from the file's start read-only, so that `mprotect` cannot undo it.
  void forbid_writes(const Descriptor& file, std::size_t size) const;

 private:
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  std::byte* data_;
  std::uint32_t epoch_;
  InChildren children_;
};

}  // namespace isopool::os
