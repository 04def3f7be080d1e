#include "os/file_mappings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "os/error.hpp"
#include "os/modules.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"

namespace isopool::os {
namespace {

/// Pages that still equal the file's stay shared with it.
void copy_changed_pages(const MappedRange& from, std::byte* to, int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  const auto in_file = static_cast<std::size_t>(std::max<off_t>(status.st_size - from.offset, 0));
  ::mprotect(from.begin, from.size, from.protection | PROT_READ);
  ::mprotect(to, from.size, PROT_READ | PROT_WRITE);
  for (std::size_t page = 0; page < std::min(from.size, in_file); page += page_size()) {
    if (std::memcmp(to + page, from.begin + page, page_size()) != 0)
      std::memcpy(to + page, from.begin + page, page_size());
  }
  ::mprotect(to, from.size, from.protection);
}

void remap(const MappedRange& range, int descriptor) {
  // Such a mapping was made from another descriptor, and would lose a right.
  const bool is_read_only = (::fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
  if (range.is_shared && range.may_become_writable && is_read_only) return;

  const bool is_copied = !range.is_shared && range.has_own_pages;
  void* const fresh =
      ::mmap(nullptr, range.size, range.protection | (is_copied ? PROT_WRITE : 0),
             (range.is_shared ? MAP_SHARED : MAP_PRIVATE) | MAP_NORESERVE, descriptor, range.offset);
  if (fresh == MAP_FAILED) return;
  if (is_copied) copy_changed_pages(range, static_cast<std::byte*>(fresh), descriptor);
  if (::mremap(fresh, range.size, range.size, MREMAP_MAYMOVE | MREMAP_FIXED, range.begin) == MAP_FAILED)
    ::munmap(fresh, range.size);
}

}  // namespace

std::vector<MappedRange> read_ranges(const std::string& path) {
  const std::string text = read_text(path);
  std::vector<MappedRange> ranges;
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string line = text.substr(start, end - start);
    MappedRange range;
    auto& [major, minor, inode] = range.file;
    unsigned long first = 0;
    unsigned long last = 0;
    unsigned long offset = 0;
    std::array<char, 5> mode{};
    if (std::sscanf(line.c_str(), "%lx-%lx %4s %lx %x:%x %lu", &first, &last, mode.data(), &offset, &major,
                    &minor, &inode) == 7) {
      range.begin = reinterpret_cast<std::byte*>(first);
      range.size = last - first;
      range.protection = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
                         (mode[2] == 'x' ? PROT_EXEC : 0);
      range.is_shared = mode[3] == 's';
      range.offset = static_cast<off_t>(offset);
      ranges.push_back(range);
    } else if (line.starts_with("Anonymous:") || line.starts_with("Swap:")) {
      ranges.back().has_own_pages |= !line.ends_with(" 0 kB");
    } else if (line.starts_with("VmFlags:")) {
      ranges.back().may_become_writable = line.find(" mw") != std::string::npos;
    }
  }
  return ranges;
}

void remap_file(int descriptor) {
  // On btrfs and overlayfs, stat() names another device than /proc does. So a mapping of its own names the
  // file.
  void* const sample = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
  if (sample == MAP_FAILED) return;
  const std::vector<MappedRange> all = read_ranges("/proc/self/maps");
  ::munmap(sample, 1);
  const auto own = std::ranges::find(all, static_cast<std::byte*>(sample), &MappedRange::begin);
  if (own == all.end() || std::ranges::count(all, own->file, &MappedRange::file) == 1) return;

  const ModuleList modules = loaded_modules();  // a program may lock its own executable
  for (const MappedRange& range : read_ranges("/proc/self/smaps")) {
    // Other mappings may lie in the gaps between a module's segments.
    const auto has_range = [&](const Module& module) {
      return std::ranges::any_of(module.segments, [&](const Module::Segment& segment) {
        return range.overlaps(segment.begin, segment.size);
      });
    };
    if (range.file == own->file && std::ranges::none_of(modules.modules, has_range)) remap(range, descriptor);
  }
}

void unshare_writable_mappings() {
  constexpr const char* action = "make shared memory private";
  for (const MappedRange& range : read_ranges("/proc/self/smaps")) {
    if (!range.is_shared || !range.may_become_writable) continue;
    // Through this file, reading past the end of the mapped one is an error and no signal.
    const auto memory = Descriptor::adopt(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC), action);
    auto* const copy = static_cast<std::byte*>(::mmap(nullptr, range.size, PROT_READ | PROT_WRITE,
                                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    if (copy == MAP_FAILED) throw system_error(action);
    for (std::size_t done = 0; done != range.size;) {
      const ssize_t size = ::pread(memory.get(), copy + done, range.size - done,
                                   static_cast<off_t>(reinterpret_cast<std::uintptr_t>(range.begin) + done));
      if (size <= 0) break;
      done += static_cast<std::size_t>(size);
    }
    if (::mprotect(copy, range.size, range.protection) != 0 ||
        ::mremap(copy, range.size, range.size, MREMAP_MAYMOVE | MREMAP_FIXED, range.begin) == MAP_FAILED)
      throw system_error(action);
  }
}

}  // namespace isopool::os
