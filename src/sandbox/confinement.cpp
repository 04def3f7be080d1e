#include "sandbox/confinement.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string>
#include <utility>

#include "os/error.hpp"
#include "os/own_memory.hpp"
#include "os/proc.hpp"
#include "os/sanitizers.hpp"
#include "sandbox/filter.hpp"
#include "sandbox/hard_limits.hpp"
#include "sandbox/ruleset.hpp"

namespace isopool::detail {
namespace {

/// A thread that a fork handler has started would stay free, and share its memory with the tasks.
void require_one_thread() {
  if (os::has_thread_sanitizer()) return;  // ThreadSanitizer has one of its own
  if (os::has_other_threads()) throw os::system_error("confine a worker that has threads", EBUSY);
}

/// Every kernel that has Landlock has this call, which is far faster than a listing of /proc/self/fd.
void close_all_but(std::vector<int> kept) {
  constexpr long close_range_call = 436;
  std::ranges::sort(kept);
  kept.push_back(INT_MAX);
  for (int last_kept = STDERR_FILENO; const int next_kept : kept) {
    if (next_kept - 1 > last_kept && ::syscall(close_range_call, last_kept + 1, next_kept - 1, 0) != 0)
      throw os::system_error("close its other descriptors");
    last_kept = std::max(last_kept, next_kept);
  }
}

/// With no capability and no `execve`, root is a user like any other.
void drop_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  // A core limit of zero does not stop a dump that is piped to a program.
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 || ::syscall(SYS_capset, &header, none.data()) != 0 ||
      ::prctl(PR_SET_DUMPABLE, 0L) != 0) {
    throw os::system_error("drop its privileges");
  }
}

}  // namespace

Confinement Confinement::prepare(const Sandbox& sandbox) {
  return {compile_filter(sandbox.explain), make_ruleset(sandbox)};
}

void Confinement::set_up_server() noexcept {
  limit_malloc_arenas();
  static_cast<void>(os::has_other_threads());  // the first call looks for a symbol
}

void Confinement::enter(std::vector<int> kept, std::size_t memory_limit) {
  require_one_thread();
  kept.push_back(ruleset.get());
  close_all_but(std::move(kept));
  take_own_write_end(STDOUT_FILENO);
  take_own_write_end(STDERR_FILENO);
  os::hold_own_memory_files();
  set_hard_limits(memory_limit);
  drop_privileges();
  enter_ruleset(std::exchange(ruleset, {}));
  load_filter(filter);
}

void limit_reopening(const os::Descriptor& file) {
  const int access = ::fcntl(file.get(), F_GETFL) & O_ACCMODE;
  if (access == O_RDWR) return;
  const std::string name = os::descriptor_target(file.get());
  if (name.empty()) throw os::system_error("read /proc/self/fd");
  if (!name.starts_with("pipe:") && !name.starts_with("/memfd:")) return;
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw os::system_error("look at a pipe or memory file");
  mode_t denied = access == O_RDONLY ? S_IWUSR | S_IWGRP | S_IWOTH : S_IRUSR | S_IRGRP | S_IROTH;
  if (status.st_uid != ::geteuid()) denied &= ~mode_t{S_IRWXU};  // workers lack that owner's rights too
  if ((status.st_mode & denied) != 0 && ::fchmod(file.get(), status.st_mode & ALLPERMS & ~denied) != 0)
    throw os::system_error("protect a pipe or memory file from sandboxed workers");
}

void take_own_write_end(int number) {
  const int flags = O_WRONLY | O_CLOEXEC | (::fcntl(number, F_GETFL) & O_NONBLOCK);
  const os::Descriptor own(::open(os::descriptor_path(number).c_str(), flags));
  if (!own || ::dup2(own.get(), number) < 0) throw os::system_error("open a pipe again");
}

}  // namespace isopool::detail
