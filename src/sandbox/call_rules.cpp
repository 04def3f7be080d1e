#include "sandbox/call_rules.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <initializer_list>
#include <utility>

#include "os/glibc.hpp"

namespace isopool::detail {
namespace {

class CallRuleList {
 public:
  using Action = CallRule::Action;
  using Condition = CallRule::Condition;

  CallRuleList() {
    add_descriptors();
    add_paths();
    add_memory();
    add_threads();
    add_signals();
    add_own_state();
    add_forbidden();
  }

  std::vector<CallRule> rules;

 private:
  static Condition lacks(unsigned argument, std::uint64_t bits) noexcept { return {argument, 0, bits}; }

  void add(Action action, std::initializer_list<const char*> names) {
    for (const char* const name : names) rules.push_back({name, action});
  }
  void allow_if(const char* name, std::vector<Condition> conditions) {
    rules.push_back({name, Action::allow, std::move(conditions)});
  }
  void allow_values(const char* name, unsigned argument, std::initializer_list<std::uint64_t> values) {
    for (const std::uint64_t value : values) allow_if(name, {{argument, value}});
  }

  void add_descriptors() {
    add(Action::allow,
        {"read",      "readv",     "pread64",   "preadv",    "preadv2",     "write",  "writev",   "pwrite64",
         "pwritev",   "pwritev2",  "lseek",     "close",     "close_range", "dup",    "dup2",     "dup3",
         "pipe",      "pipe2",     "eventfd2",  "poll",      "ppoll",       "select", "pselect6", "fsync",
         "fdatasync", "ftruncate", "fallocate", "fadvise64", "getdents64",  "fstat",  "fstatfs"});
    // With flock(), a reader of a file could lock out all others. F_SETOWN and O_ASYNC would send signals, a
    // lease would stall whoever opens the file, and a pipe's size is memory that no limit counts.
    allow_values("fcntl", 1,
                 {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_GETLK, F_SETLK, F_SETLKW,
                  F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_GET_SEALS});
    allow_if("fcntl", {{1, F_SETFL}, lacks(2, O_ASYNC)});
    allow_values("ioctl", 1, {FIONREAD, FIONBIO, FIOCLEX, TCGETS, TIOCGWINSZ});

    // A socket that a task is given can be used, but only with its peer. sendmsg() could name another, and
    // pass descriptors.
    add(Action::allow, {"recvfrom", "recvmsg"});
    allow_if("sendto", {lacks(3, MSG_OOB), lacks(4, ~std::uint64_t{0})});
    add(Action::refuse, {"socket", "socketpair"});  // glibc tries a socket to look up a user
  }

  /// Landlock decides which paths these may touch, but it lets anyone see metadata.
  void add_paths() {
    add(Action::allow, {"stat",       "lstat",    "newfstatat", "statx",  "statfs",   "access", "faccessat",
                        "faccessat2", "readlink", "readlinkat", "getcwd", "chdir",    "fchdir", "umask",
                        "mkdir",      "mkdirat",  "rmdir",      "unlink", "unlinkat", "rename", "renameat"});
    allow_if("renameat2", {lacks(4, RENAME_WHITEOUT)});  // that would leave a device behind
    allow_opening("open", 1);
    allow_opening("openat", 2);
    allow_if("creat", {lacks(1, S_ISUID | S_ISGID)});
    // Landlock sees no change of mode, owner or time, and before version 3 no truncation.
    add(Action::refuse, {"chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "utimensat",
                         "truncate", "link", "linkat", "symlink", "symlinkat", "mknod", "mknodat"});
  }

  /// Landlock goes by the access mode. So O_RDONLY | O_TRUNC could empty a file that is only readable, and
  /// the fourth mode, which neither reads nor writes, could open anything. No new file may be set-user-ID.
  void allow_opening(const char* name, unsigned flags) {
    constexpr std::uint64_t creating = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
    for (const Condition access :
         {Condition{flags, O_RDONLY, O_ACCMODE | O_TRUNC}, Condition{flags, O_WRONLY, O_ACCMODE},
          Condition{flags, O_RDWR, O_ACCMODE}}) {
      allow_if(name, {{flags, access.value, access.mask | creating}});
      allow_if(name, {access, lacks(flags + 1, S_ISUID | S_ISGID)});
    }
  }

  /// The pages of a memory file or of shared anonymous memory outlive their mapping, so no limit counts them.
  void add_memory() {
    add(Action::allow, {"brk", "munmap", "mremap", "mprotect", "msync", "membarrier"});
    allow_if("mmap", {lacks(3, MAP_SHARED)});
    allow_if("mmap", {lacks(3, MAP_ANONYMOUS)});
    constexpr std::uint64_t install_guard = 102;
    allow_values("madvise", 2,
                 {MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_FREE,
                  MADV_DONTFORK, MADV_DOFORK, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MADV_DONTDUMP, MADV_DODUMP,
                  MADV_POPULATE_WRITE, install_guard});
  }

  void add_threads() {
    add(Action::allow, {"exit", "exit_group", "set_robust_list", "rseq", "sched_yield", "sched_getaffinity",
                        "sched_getparam", "sched_getscheduler", "sched_get_priority_min",
                        "sched_get_priority_max", "getcpu"});
    constexpr std::uint64_t thread = CLONE_THREAD | CLONE_VM | CLONE_SIGHAND | CLONE_FS | CLONE_FILES;
    constexpr std::uint64_t optional = CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                                       CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_DETACHED;
    allow_if("clone", {{0, thread, 0xFFFF'FFFF & ~optional}});
    rules.push_back({"clone", Action::forbid, {lacks(0, CLONE_THREAD)}});
    add(Action::hide, {"clone3"});  // its flags lie in memory, where no filter can read them
    // A requeue could move the parent's waiters to a word that nobody wakes.
    for (const int operation : {FUTEX_WAIT, FUTEX_WAKE, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET})
      allow_if("futex",
               {{1, static_cast<std::uint32_t>(operation), static_cast<std::uint32_t>(FUTEX_CMD_MASK)}});
    allow_values("sched_setaffinity", 0, {0});
  }

  void add_signals() {
    add(Action::allow, {"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigpending", "rt_sigsuspend",
                        "rt_sigtimedwait", "sigaltstack", "restart_syscall", "pause", "alarm", "getitimer",
                        "setitimer", "timer_create", "timer_settime", "timer_gettime", "timer_delete"});
    for (const char* const name : {"kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"})
      allow_values(name, 0, {own_pid_mark});
  }

  void add_own_state() {
    add(Action::allow,
        {"clock_gettime", "clock_getres", "clock_nanosleep", "nanosleep", "gettimeofday", "time",
         "times",         "getpid",       "gettid",          "getppid",   "getuid",       "geteuid",
         "getgid",        "getegid",      "getresuid",       "getresgid", "getgroups",    "capget",
         "getrandom",     "getrusage",    "getrlimit",       "setrlimit", "sysinfo",      "uname",
         "wait4",         "waitid"});
    allow_values("prlimit64", 0, {0});
    allow_values("prctl", 0, {PR_SET_NAME, PR_GET_NAME, PR_GET_DUMPABLE, PR_GET_NO_NEW_PRIVS});
    allow_if("prctl", {{0, PR_SET_PDEATHSIG}, {1, SIGKILL}});  // it must not outlive the server
  }

  /// No library tries these and then does without, so a task that makes one has gone wrong.
  void add_forbidden() {
    add(Action::forbid, {"fork",
                         "vfork",
                         "execve",
                         "execveat",
                         "ptrace",
                         "process_vm_readv",
                         "process_vm_writev",
                         "pidfd_getfd",
                         "unshare",
                         "setns",
                         "mount",
                         "umount2",
                         "pivot_root",
                         "chroot",
                         "open_by_handle_at",
                         "bpf",
                         "userfaultfd",
                         "keyctl",
                         "add_key",
                         "request_key",
                         "init_module",
                         "finit_module",
                         "kexec_load"});
  }
};

}  // namespace

std::vector<CallRule> call_rules() { return CallRuleList().rules; }

}  // namespace isopool::detail
