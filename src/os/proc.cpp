#include "os/proc.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "os/descriptor.hpp"
#include "os/error.hpp"
#include "os/shared_memory.hpp"

namespace isopool::os {
namespace {

std::vector<int> numbered_entries(const char* path) {
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> folder(::opendir(path));
  if (!folder) throw system_error(std::string("read ") + path);
  std::vector<int> numbers;
  while (const dirent* entry = ::readdir(folder.get())) {
    if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9') numbers.push_back(std::atoi(entry->d_name));
  }
  return numbers;
}

}  // namespace

std::vector<int> open_descriptors() {
  std::vector<int> numbers = numbered_entries("/proc/self/fd");
  std::erase_if(numbers, [](int number) { return ::fcntl(number, F_GETFD) < 0; });  // the listing's own
  return numbers;
}

std::string descriptor_target(int descriptor) {
  std::array<char, 256> target{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return ::readlink(link.c_str(), target.data(), target.size() - 1) < 0 ? "" : target.data();
}

std::vector<pid_t> child_processes() {
  // Not every kernel has /proc/self/task/*/children, and asking waitid is cheaper than reading each stat.
  std::vector<pid_t> pids = numbered_entries("/proc");
  std::erase_if(pids, [](pid_t pid) {
    siginfo_t unused{};
    return ::waitid(P_PID, static_cast<id_t>(pid), &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0;
  });
  return pids;
}

std::size_t data_bytes() {
  // No stream: this is called when the heap may be full.
  const Descriptor file = Descriptor::adopt(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC), "read /proc");
  std::array<char, 256> text{};
  std::size_t pages = 0;
  if (::read(file.get(), text.data(), text.size() - 1) < 0 ||
      std::sscanf(text.data(), "%*u %*u %*u %*u %*u %zu", &pages) != 1) {
    throw system_error("read /proc/self/statm");
  }
  return pages * page_size();
}

}  // namespace isopool::os
