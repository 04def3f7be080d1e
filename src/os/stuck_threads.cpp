#include "os/stuck_threads.hpp"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "os/file_mappings.hpp"
#include "os/proc.hpp"
#include "os/sanitizers.hpp"
#include "os/thread.hpp"

namespace isopool::os {
namespace {

// A thread takes its name and its signal mask from the one that starts it. Either marks it as a runtime's,
// since UCX renames its thread and ThreadSanitizer gives its own another mask.
const char* const runtime_thread_name = "isopool-runtime";
/// The mask is that of SignalsBlocked without this signal, which Linux never raises.
constexpr int unused_signal = SIGSTKFLT;
/// It is odd while a thread of the program's own has those marks.
constinit std::atomic<unsigned> markings = 0;

bool is_runtime_mask(const SignalSet& blocked) {
  const sigset_t mark = SignalsBlocked::signals(unused_signal);
  for (int signal = 1; signal < NSIG; ++signal) {
    const bool can_be_blocked = signal != SIGKILL && signal != SIGSTOP && !is_reserved_by_glibc(signal);
    if (can_be_blocked && blocked[static_cast<std::size_t>(signal)] != (::sigismember(&mark, signal) == 1))
      return false;
  }
  return true;
}

/// ThreadSanitizer starts a thread of its own along with the program's first.
[[gnu::constructor(101)]] void name_sanitizers_thread() {
  if (has_thread_sanitizer()) start_runtime_threads([] { std::thread([] {}).join(); });
}

SignalSet signals_in(const ProcStatus& status, const std::string& label) {
  return SignalSet(status.number(label, 16)) << 1;
}

struct FutexWait {
  std::uintptr_t address = 0;
  unsigned operation = 0;
  std::uint32_t expected = 0;
};

std::optional<FutexWait> untimed_futex_wait(const std::string& thread_folder) {
  long call = 0;
  FutexWait wait;
  std::uintptr_t timeout = 0;
  if (std::sscanf(read_text(thread_folder + "/syscall").c_str(), "%ld %" SCNxPTR " %x %" SCNx32 " %" SCNxPTR,
                  &call, &wait.address, &wait.operation, &wait.expected, &timeout) != 5)
    return std::nullopt;
  const int command = static_cast<int>(wait.operation) & FUTEX_CMD_MASK;
  const bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI;
  return call == SYS_futex && waits && timeout == 0 ? std::optional(wait) : std::nullopt;
}

bool is_in_private_memory(std::span<const MappedRange> maps, std::uintptr_t address) {
  return std::ranges::any_of(
      maps, [&](const MappedRange& range) { return !range.is_shared && range.overlaps(address, 1); });
}

SignalSet without_internal_signals(SignalSet signals) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_fault(signal) || is_reserved_by_glibc(signal)) signals.reset(static_cast<std::size_t>(signal));
  }
  return signals;
}

}  // namespace

std::optional<StuckThreads> find_stuck_threads(pid_t process, std::span<const pid_t> others,
                                               const void* own_lock) {
  // ThreadSanitizer and libstdc++ each have their own mark for an awaited static under construction.
  const std::uint32_t awaited_guard = has_thread_sanitizer() ? 0x30000 : 0x10100;
  const std::string folder = proc_folder(process);
  const unsigned markings_before = markings;
  const std::vector<pid_t> threads = threads_of(process);
  std::vector<MappedRange> maps;
  StuckThreads stuck;
  for (const pid_t thread : threads) {
    if (std::ranges::binary_search(others, thread)) continue;
    const std::string thread_folder = folder + "/task/" + std::to_string(thread);
    const std::optional<FutexWait> wait = untimed_futex_wait(thread_folder);
    const ProcStatus status(thread_folder);
    if (status.field("Name") == runtime_thread_name || is_runtime_mask(signals_in(status, "SigBlk")))
      continue;
    if (!wait || !status.field("State").starts_with('S') ||
        wait->address == reinterpret_cast<std::uintptr_t>(own_lock))
      return std::nullopt;
    // std::future, for one, asks for a shared futex in memory that is not shared.
    if ((wait->operation & FUTEX_PRIVATE_FLAG) == 0) {
      if (maps.empty()) maps = read_ranges(folder + "/maps");
      if (!is_in_private_memory(maps, wait->address)) return std::nullopt;
    }
    ++stuck.count;
    stuck.history = (stuck.history + static_cast<std::uint64_t>(thread)) * 0x9E37'79B9'7F4A'7C15 +
                    status.number("voluntary_ctxt_switches") + status.number("nonvoluntary_ctxt_switches");
    stuck.handled = without_internal_signals(signals_in(status, "SigCgt"));
    stuck.are_all_joining &= std::ranges::count(threads, static_cast<pid_t>(wait->expected)) != 0 &&
                             (wait->operation & FUTEX_PRIVATE_FLAG) == 0;
    stuck.waits_for_static |= wait->expected == awaited_guard;
  }
  if (markings_before % 2 != 0 || markings != markings_before) return std::nullopt;
  // A listing can miss a thread while another ends. The folder has two links, and one for each thread.
  struct stat listed{};
  if (::stat((folder + "/task").c_str(), &listed) != 0 || listed.st_nlink != threads.size() + 2)
    return std::nullopt;
  return stuck;
}

void start_runtime_threads(const std::function<void()>& action) {
  std::array<char, 16> own_name{};
  ::prctl(PR_GET_NAME, own_name.data());
  ++markings;
  name_this_thread(runtime_thread_name);
  {
    const SignalsBlocked blocked(unused_signal);
    action();
  }
  name_this_thread(own_name.data());
  ++markings;
}

bool would_handle(pid_t process, int signal) noexcept {
  if (has_thread_sanitizer()) return false;  // it holds signals back in the fork of a process with threads
  try {
    const ProcStatus status(proc_folder(process));
    const std::string state = status.field("State");
    return (state.starts_with('S') || state.starts_with('R')) &&
           (signals_in(status, "SigCgt") & ~signals_in(status, "SigBlk"))[static_cast<std::size_t>(signal)];
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace isopool::os
