#include "os/proc.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include "os/error.hpp"

namespace isopool::os {
namespace {

std::vector<int> numbered_entries(const std::string& path) {
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> folder(::opendir(path.c_str()));
  if (!folder) throw system_error("read " + path);
  std::vector<int> numbers;
  while (const dirent* entry = ::readdir(folder.get())) {
    if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9') numbers.push_back(std::atoi(entry->d_name));
  }
  return numbers;
}

/// `folder` is /proc/self/fd, where a descriptor's position is its number, after "." and "..".
std::optional<int> first_descriptor_from(const Descriptor& folder, int least) {
  dirent64 entry{};
  constexpr std::size_t room_for_one = offsetof(dirent64, d_name) + 16;
  const long size = ::lseek(folder.get(), off_t{least} + 2, SEEK_SET) < 0
                        ? -1
                        : ::syscall(SYS_getdents64, folder.get(), &entry, room_for_one);
  if (size < 0) throw system_error("read /proc/self/fd");
  return size != 0 ? std::optional(std::max(std::atoi(entry.d_name), least)) : std::nullopt;
}

/// "state ppid ...": what follows the name, which may hold any character.
std::string stat_fields(pid_t thread) {
  const std::string text = read_text(proc_folder(thread) + "/stat");
  const std::size_t name_end = text.rfind(") ");
  return name_end != std::string::npos ? text.substr(name_end + 2) : "";
}

/// A title for ps overwrites the arguments and runs on into the environment, whose rest may be zeroed.
bool is_overwritten(std::string_view environment) {
  if (environment.starts_with('\0') ||
      environment.find(std::string_view("\0\0", 2)) != std::string_view::npos)
    return true;
  constexpr int fields_before_environment = 47;
  const std::string fields = stat_fields(::getpid());
  if (std::ranges::count(fields, ' ') < fields_before_environment) return false;
  std::size_t place = 0;
  for (int skipped = 0; skipped != fields_before_environment; ++skipped) place = fields.find(' ', place) + 1;
  const auto* const begin = reinterpret_cast<const char*>(std::strtoul(fields.c_str() + place, nullptr, 10));
  return begin != nullptr && begin[-1] != '\0';
}

}  // namespace

// No stream: that would take the global locale's lock.
std::string read_text(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t size = 0; file && (size = ::read(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<std::size_t>(size));
  }
  return text;
}

std::string ProcStatus::field(const std::string& label) const {
  const std::size_t found = text_.find('\n' + label + ":\t");
  if (found == std::string::npos) return {};
  const std::size_t begin = found + label.size() + 3;
  return text_.substr(begin, text_.find('\n', begin) - begin);
}

std::uint64_t ProcStatus::number(const std::string& label, int base) const {
  return std::strtoull(field(label).c_str(), nullptr, base);
}

std::string proc_folder(pid_t process) { return "/proc/" + std::to_string(process); }

void require_own_proc() {
  std::array<char, 32> self{};
  if (::readlink("/proc/self", self.data(), self.size() - 1) >= 0) {
    if (self.data() == std::to_string(::getpid())) return;
  } else if (struct stat link{}; ::lstat("/proc/self", &link) != 0) {
    throw system_error(
        "start workers, since /proc is not mounted; mount it, as with mount -t proc proc /proc");
  }
  throw system_error(
      "start workers, since /proc belongs to another PID namespace, where it could not find their children; "
      "mount its own, as with unshare --mount-proc",
      ESRCH);
}

std::vector<int> open_descriptors() {
  const Descriptor folder(::open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) throw system_error("read /proc/self/fd");
  // The kernel makes an inode for each entry that it lists, which costs ten times as much as trying the
  // number. So the folder is read only to get across a gap.
  std::vector<int> numbers;
  for (std::optional<int> number = 0; number;) {
    const bool is_open = ::fcntl(*number, F_GETFD) >= 0;
    if (is_open && *number != folder.get()) numbers.push_back(*number);
    number = is_open ? *number + 1 : first_descriptor_from(folder, *number + 1);
  }
  return numbers;
}

std::vector<std::string> current_environment() {
  std::vector<std::string> entries;
  for (char** entry = ::environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::vector<std::string> first_environment() {
  const std::string text = read_text("/proc/self/environ");
  std::vector<std::string> entries;
  for (const char* entry = text.c_str(); entry < text.c_str() + text.size();
       entry += std::strlen(entry) + 1) {
    if (std::strchr(entry, '=') != nullptr) entries.emplace_back(entry);
  }
  if (!entries.empty() && !is_overwritten(text)) return entries;
  return current_environment();
}

std::string descriptor_path(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

std::string descriptor_target(int descriptor) {
  std::array<char, 256> target{};
  const std::string link = descriptor_path(descriptor);
  return ::readlink(link.c_str(), target.data(), target.size() - 1) < 0 ? "" : target.data();
}

Descriptor open_stand_in() {
  return Descriptor::adopt(::open("/proc/self", O_PATH | O_NOFOLLOW | O_CLOEXEC), "open /proc/self");
}

bool is_stand_in(int descriptor) {
  const int flags = ::fcntl(descriptor, F_GETFL);
  return flags >= 0 && (flags & O_PATH) != 0 && descriptor_target(descriptor) == "/proc/self";
}

bool holds_file_lock(int descriptor) {
  const std::string text = read_text("/proc/self/fdinfo/" + std::to_string(descriptor));
  return text.find(" FLOCK ") != std::string::npos || text.find(" OFDLCK ") != std::string::npos;
}

std::vector<pid_t> all_processes() { return numbered_entries("/proc"); }

std::vector<pid_t> threads_of(pid_t process) { return numbered_entries(proc_folder(process) + "/task"); }

pid_t pid_limit() {
  constexpr pid_t highest_setting = 1 << 22;
  const pid_t setting = std::atoi(read_text("/proc/sys/kernel/pid_max").c_str());
  return setting > 0 ? setting : highest_setting;
}

pid_t parent_of(pid_t process) {
  const std::string fields = stat_fields(process);
  return fields.empty() ? 0 : std::atoi(fields.c_str() + 1);
}

bool is_making_progress(pid_t thread) {
  const std::string fields = stat_fields(thread);
  return !fields.empty() && fields.front() != 'S';
}

bool has_other_threads() noexcept {
  // glibc keeps this count for debuggers, and exports it from 2.34 on. It saves a microsecond for each task.
  static const auto* const count = static_cast<const unsigned*>(::dlsym(RTLD_DEFAULT, "__nptl_nthreads"));
  if (count != nullptr) return __atomic_load_n(count, __ATOMIC_RELAXED) != 1;
  struct stat threads{};  // a folder has two links, and one for each folder in it
  return ::stat("/proc/self/task", &threads) != 0 || threads.st_nlink != 3;
}

std::size_t peak_memory_of(pid_t process) noexcept {
  try {
    return ProcStatus(proc_folder(process)).number("VmHWM") << 10;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

mode_t current_umask() {
  const ProcStatus status("/proc/thread-self");
  if (!status.field("Umask").empty()) return static_cast<mode_t>(status.number("Umask", 8));
  const mode_t mask = ::umask(077);
  ::umask(mask);
  return mask;
}

}  // namespace isopool::os
