#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "os/shared_memory.hpp"

namespace isopool::detail {

/// What keeps a worker from writing where it should not.
enum class Protection : std::uint8_t {
  against_accidents,   // it could lift that itself
  sealed_parent_part,  // it cannot, once it has closed the file
  sealed_whole,        // and it cannot write the workers' part either
};

/// A mapping of a memory file in two parts: one that only the parent writes, and one that workers write too.
/// The second lies between guard pages, so that a task's overrun of a buffer faults before it gets there.
template <class ParentPart, class WorkerPart>
class GuardedPages {
 public:
  [[nodiscard]] static os::Descriptor create_file(std::string_view purpose) {
    return os::create_memory_file(purpose, file_size);
  }

  explicit GuardedPages(const os::Descriptor& file)
      : mapping_(file, 0, file_size, os::Access::read_write, os::Mapping::InChildren::absent) {}

  /// Leaves this process only the rights of a worker. A mapping can grow only towards the file's end, so the
  /// writable one never reaches the parent's part.
  void confine(const os::Descriptor& file, Protection protection) const {
    if (protection == Protection::sealed_whole) return mapping_.forbid_writes(file, file_size);
    protection == Protection::sealed_parent_part
        ? mapping_.forbid_writes(file, first_guard)
        : mapping_.protect(mapping_.data(), first_guard, os::Access::read);
    mapping_.protect(mapping_.data() + first_guard, os::page_granule, os::Access::none);
    mapping_.protect(mapping_.data() + second_guard, os::page_granule, os::Access::none);
  }

  [[nodiscard]] ParentPart& parent_part() const noexcept {
    return *reinterpret_cast<ParentPart*>(mapping_.data());
  }
  [[nodiscard]] WorkerPart& worker_part() const noexcept {
    return *reinterpret_cast<WorkerPart*>(mapping_.data() + worker_offset);
  }

 private:
  template <class Part>
  static constexpr std::size_t padded_size =
      (sizeof(Part) + os::page_granule - 1) / os::page_granule * os::page_granule;

  static constexpr std::size_t first_guard = padded_size<ParentPart>;
  static constexpr std::size_t worker_offset = first_guard + os::page_granule;
  static constexpr std::size_t second_guard = worker_offset + padded_size<WorkerPart>;
  static constexpr std::size_t file_size = second_guard + os::page_granule;

  os::Mapping mapping_;
};

}  // namespace isopool::detail
