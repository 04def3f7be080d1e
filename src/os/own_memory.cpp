#include "os/own_memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <exception>

#include "os/error.hpp"
#include "os/guarded_descriptor.hpp"
#include "os/shared_memory.hpp"

namespace isopool::os {
namespace {

struct OwnProcFile {
  /// Returns what `action` does with a descriptor of the file, which is -1 if it cannot be opened.
  template <class Action>
  bool use(Action action) const noexcept {
    if (held != nullptr && held->is_intact()) return action(held->descriptor().get());
    return action(open().get());
  }

  [[nodiscard]] Descriptor open() const noexcept { return Descriptor(::open(path, access | O_CLOEXEC)); }

  const char* path;
  int access;
  const GuardedDescriptor* held = nullptr;
};

constinit OwnProcFile statm_file{"/proc/self/statm", O_RDONLY};
constinit OwnProcFile clear_refs_file{"/proc/self/clear_refs", O_WRONLY};

}  // namespace

OwnMemory own_memory() {
  // No stream: this is called when the heap may be full.
  std::array<char, 256> text{};
  OwnMemory pages;
  if (!statm_file.use(
          [&](int file) { return file >= 0 && ::pread(file, text.data(), text.size() - 1, 0) > 0; }) ||
      std::sscanf(text.data(), "%zu %zu %*u %*u %*u %zu", &pages.addresses, &pages.resident, &pages.data) !=
          3) {
    throw system_error("read /proc/self/statm");
  }
  return {pages.addresses * page_size(), pages.resident * page_size(), pages.data * page_size()};
}

std::size_t resident_bytes() noexcept {
  try {
    return own_memory().resident;
  } catch (const std::exception&) {
    return 0;
  }
}

bool reset_peak_memory() noexcept {
  return clear_refs_file.use([](int file) { return ::write(file, "5", 1) == 1; });
}

void hold_own_memory_files() {
  for (OwnProcFile* const file : {&statm_file, &clear_refs_file})
    file->held = new GuardedDescriptor(file->open());
}

}  // namespace isopool::os
