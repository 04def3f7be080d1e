#include "worker/inherited_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "os/error.hpp"
#include "os/file_mappings.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"

namespace isopool::detail {
namespace {

bool is_foreign(int descriptor, const struct stat& status) {
  const bool has_no_type = (status.st_mode & S_IFMT) == 0;  // as a timer or an epoll instance
  if (has_no_type || S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) return true;
  if (!S_ISREG(status.st_mode)) return false;  // which saves the slow look at its name
  const std::string target = os::descriptor_target(descriptor);
  return target.starts_with("anon_inode:") ||
         target.starts_with(std::string("/memfd:").append(os::memory_file_prefix));
}

/// Opening anything else, such as a tape or a GPU, may have effects of its own.
bool is_seekable_file(const struct stat& status) {
  return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISBLK(status.st_mode);
}

/// Gives the descriptor an open file of its own, at the same offset. Leaves it alone if it cannot.
void reopen(int descriptor) {
  constexpr int lasting_flags = O_ACCMODE | O_APPEND | O_DIRECT | O_NOATIME | O_NONBLOCK | O_SYNC;
  const int lease = ::fcntl(descriptor, F_GETLEASE);
  if (lease == F_WRLCK) return;  // another open would break it, and signal the host
  const int flags = (::fcntl(descriptor, F_GETFL) & lasting_flags) | O_CLOEXEC;
  const os::Descriptor fresh(::open(os::descriptor_path(descriptor).c_str(), flags));
  const off_t offset = ::lseek(descriptor, 0, SEEK_CUR);
  if (fresh && ::lseek(fresh.get(), offset, SEEK_SET) == offset) os::point_at(descriptor, fresh.get());
}

std::vector<int>& reserved_numbers() {
  static auto& numbers = *new std::vector<int>;
  return numbers;
}

}  // namespace

std::vector<int> detach_from_host_files(std::span<const int> own) {
  const std::vector<int> inherited = os::open_descriptors();
  const os::Descriptor stand_in = os::open_stand_in();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::dup3(stand_in.get(), stream, O_CLOEXEC);
  }
  std::vector<int> readers;
  // Writers that agree in all this are taken for copies of one descriptor, and go on sharing an offset.
  std::map<std::tuple<os::FileId, int, off_t>, int> locked_writers;

  for (const int descriptor : inherited) {
    struct stat status{};
    if (std::ranges::count(own, descriptor) != 0 || ::fstat(descriptor, &status) != 0) continue;
    if (descriptor > STDERR_FILENO && is_foreign(descriptor, status)) {
      // Fails only for a number above a lowered limit, which no later file could take either.
      if (::dup3(stand_in.get(), descriptor, O_CLOEXEC) < 0) ::close(descriptor);
      continue;
    }
    if (!is_seekable_file(status)) continue;
    const int flags = ::fcntl(descriptor, F_GETFL);
    if ((flags & O_PATH) != 0) continue;
    if ((flags & O_ACCMODE) == O_RDONLY) {
      const bool was_locked = os::holds_file_lock(descriptor);
      reopen(descriptor);
      if (was_locked) os::remap_file(descriptor);
      readers.push_back(descriptor);
    } else if (os::holds_file_lock(descriptor)) {
      const auto [first, is_new] = locked_writers.try_emplace(
          {os::file_id(descriptor), flags, ::lseek(descriptor, 0, SEEK_CUR)}, descriptor);
      is_new ? reopen(descriptor) : os::point_at(descriptor, first->second);
      if (is_new) os::remap_file(descriptor);
    }
  }
  return readers;
}

void take_own_offsets(std::span<const int> readers) { std::ranges::for_each(readers, reopen); }

void reserve_descriptor(int number) { reserved_numbers().push_back(number); }

std::vector<int> disable_reserved_descriptors() {
  if (reserved_numbers().empty()) return {};
  const os::Descriptor stand_in = os::open_stand_in();
  for (const int number : reserved_numbers()) {
    if (::dup3(stand_in.get(), number, O_CLOEXEC) < 0) throw os::system_error("disable a descriptor");
  }
  return reserved_numbers();
}

void check_places_are_free(std::span<const KeptDescriptor> places) {
  for (const KeptDescriptor& place : places) {
    if (std::ranges::count(reserved_numbers(), place.number) != 0)
      throw os::system_error("keep a descriptor", EBUSY);
  }
}

void restore_descriptors(std::span<os::Descriptor> sources, std::span<const KeptDescriptor> places,
                         std::span<os::Descriptor* const> bystanders) {
  constexpr const char* action = "pass keep_descriptors to a worker";
  const auto step_aside = [&](os::Descriptor& descriptor) {
    // The old number is left open, so that no copy lands on it before it is overwritten below.
    while (std::ranges::count(places, descriptor.get(), &KeptDescriptor::number) != 0) {
      descriptor = os::Descriptor::duplicate(descriptor.release(), action);
    }
  };
  for (os::Descriptor& source : sources) step_aside(source);
  for (os::Descriptor* bystander : bystanders) step_aside(*bystander);
  for (std::size_t i = 0; i != places.size(); ++i) {
    const os::Descriptor source = std::move(sources[i]);
    if (::dup3(source.get(), places[i].number, places[i].closes_on_exec != 0 ? O_CLOEXEC : 0) < 0) {
      throw os::system_error(action);
    }
  }
}

}  // namespace isopool::detail
