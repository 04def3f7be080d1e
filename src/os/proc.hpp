// What /proc tells about this process and its children.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

namespace isopool::os {

/// Throws std::system_error unless /proc is mounted, and numbers processes as this one does.
void require_own_proc();

[[nodiscard]] std::vector<int> open_descriptors();
/// Opening this path opens the same file afresh, even if it has been deleted.
[[nodiscard]] std::string descriptor_path(int descriptor);
/// Such as "socket:[123]" or "/memfd:name (deleted)".
[[nodiscard]] std::string descriptor_target(int descriptor);
/// Keeps a number taken, and fails at every use: it is a symbolic link, which cannot be read, written, opened
/// again or searched.
[[nodiscard]] Descriptor open_stand_in();
[[nodiscard]] bool is_stand_in(int descriptor);
/// Whether it holds the kind of lock that lasts until its last copy is closed: flock's, or an OFD lock.
[[nodiscard]] bool holds_file_lock(int descriptor);

[[nodiscard]] std::vector<std::string> current_environment();
/// The entries that the process started with, whatever it has set or cleared since. Today's instead, if those
/// cannot be read or have been overwritten with a title for ps.
[[nodiscard]] std::vector<std::string> first_environment();

/// Empty if it cannot be read.
[[nodiscard]] std::string read_text(const std::string& path);

/// The `status` file of a process or thread, as it was at one time.
class ProcStatus {
 public:
  explicit ProcStatus(const std::string& folder) : text_('\n' + read_text(folder + "/status")) {}

  /// It is empty, and its number is zero, if the field is missing or the file could not be read.
  [[nodiscard]] std::string field(const std::string& label) const;
  [[nodiscard]] std::uint64_t number(const std::string& label, int base = 10) const;

 private:
  std::string text_;
};

/// Such as "/proc/123".
[[nodiscard]] std::string proc_folder(pid_t process);

/// Those that /proc lists. With its option `hidepid`, that leaves out even children which are not dumpable.
[[nodiscard]] std::vector<pid_t> all_processes();
/// Throws std::system_error if the process is gone.
[[nodiscard]] std::vector<pid_t> threads_of(pid_t process);
/// No process has this pid or a higher one.
[[nodiscard]] pid_t pid_limit();
/// Zero if it is gone.
[[nodiscard]] pid_t parent_of(pid_t process);
/// False if the process or thread waits for an event, as on a lock, or if that cannot be found out.
[[nodiscard]] bool is_making_progress(pid_t thread);
/// True if that cannot be found out.
[[nodiscard]] bool has_other_threads() noexcept;

/// The most bytes that it has had resident. Zero if that cannot be read.
[[nodiscard]] std::size_t peak_memory_of(pid_t process) noexcept;

/// Without /proc, as after a chroot, it is read by changing it: for that instant, other threads make private
/// files.
[[nodiscard]] mode_t current_umask();

}  // namespace isopool::os
