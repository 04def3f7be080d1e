#include "worker/fortran_units.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <exception>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "os/clock.hpp"
#include "os/fork.hpp"
#include "os/glibc.hpp"
#include "os/modules.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"
#include "os/signals.hpp"
#include "os/thread.hpp"

// A static libgfortran may lack the public function, which is linked only if the program calls it.
// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" [[gnu::weak]] void _gfortrani_flush_all_units();

namespace isopool::detail {
namespace {

/// Flushes one unit of one runtime, or all of them if it is given null.
using FlushUnit = void (*)(int* unit);

/// What a fork server and its workers know. It is never destroyed, since it is used at exit.
struct FortranRuntimes {
  [[nodiscard]] bool may_have_any() const noexcept { return !usable.empty() || loads.may_have_new_library(); }

  std::vector<FlushUnit> usable;
  std::vector<FlushUnit> locked;
  std::uint64_t loads_seen = 0;
  os::LoadWatch loads;
  bool may_have_left_a_statement = false;
};
constinit FortranRuntimes* known_runtimes = nullptr;

std::vector<FlushUnit> find_runtimes() {
  std::vector<FlushUnit> found;
  if (&_gfortrani_flush_all_units != nullptr)
    found.push_back([](int* /*unit*/) { _gfortrani_flush_all_units(); });
  for (const os::Module& module : os::loaded_modules().modules) {
    if (!module.file_name().starts_with("libgfortran")) continue;
    void* const library = os::keep_loaded(module.name.c_str());
    void* const flush = library != nullptr ? ::dlsym(library, "_gfortran_flush_i4") : nullptr;
    if (flush != nullptr) found.push_back(reinterpret_cast<FlushUnit>(flush));
  }
  return found;
}

std::vector<FlushUnit> find_usable_runtimes() {
  std::vector<FlushUnit> found = find_runtimes();
  std::erase_if(found,
                [](FlushUnit flush) { return std::ranges::count(known_runtimes->locked, flush) != 0; });
  return found;
}

struct RunningFlush {
  /// Returns false if its thread stays asleep on a lock.
  bool await() const {
    constexpr std::chrono::milliseconds longest_statement{50};
    for (os::Clock::time_point awake = os::Clock::now();
         !is_done && os::Clock::now() - awake < longest_statement;) {
      std::this_thread::yield();
      if (thread == 0 || os::is_making_progress(thread)) awake = os::Clock::now();
    }
    return is_done;
  }

  std::atomic<pid_t> thread = 0;
  std::atomic<bool> is_done = false;
};

/// A flush that was left behind goes on when the statement ends. The runtime closes its units at exit without
/// their locks, so both would write the same buffer unless the exit waits.
void await_at_exit(std::shared_ptr<const RunningFlush> flush) {
  struct LeftBehind {
    ~LeftBehind() {
      for (const auto& each : std::exchange(flushes, {})) each->await();
    }
    std::vector<std::shared_ptr<const RunningFlush>> flushes;
  };
  const os::LockGuard lock(os::global_mutex());
  static LeftBehind left;
  std::erase_if(left.flushes, [](const auto& each) { return each->is_done.load(); });
  left.flushes.push_back(std::move(flush));
}

/// Flushes on a thread of its own. Returns null once that has finished, or else the flush that is left
/// behind.
std::shared_ptr<const RunningFlush> flush_apart(FlushUnit flush, int* unit) {
  const auto running = std::make_shared<RunningFlush>();
  const os::SignalsBlocked blocked;
  const auto body = [=] {
    running->thread = os::thread_id();
    flush(unit);
    running->is_done = true;
  };
  os::Thread thread("isopool-flush", body, std::size_t{64} << 10);
  if (!running->await()) return running;
  thread.join();
  return nullptr;
}

/// Flushing a unit that is being read moves its file's offset back, and on a pipe that is an error.
bool may_be_reading_a_pipe() {
  return std::ranges::any_of(os::open_descriptors(), [](int number) {
    struct stat status{};
    const int flags = ::fcntl(number, F_GETFL);
    return number != STDIN_FILENO && ::fstat(number, &status) == 0 && S_ISFIFO(status.st_mode) &&
           (flags & O_ACCMODE) != O_WRONLY && (flags & O_NONBLOCK) == 0;
  });
}

void report_locked_unit() noexcept {
  static_cast<void>(std::fputs(
      "isopool: a Fortran statement has left its unit locked, so a worker cannot flush Fortran output; call "
      "flush in the task\n",
      stderr));
}

void flush_or_give_up(FortranRuntimes& known) {
  std::erase_if(known.usable, [&](FlushUnit flush) {
    const bool is_locked = flush_apart(flush, nullptr) != nullptr;
    if (is_locked) known.locked.push_back(flush);
    return is_locked;
  });
}

[[gnu::noinline]] void flush_known_and_new(FortranRuntimes& known) noexcept {
  try {
    if (const std::uint64_t loads = os::count_loads(); loads != known.loads_seen) {
      known.usable = find_usable_runtimes();
      known.loads_seen = loads;
    }
    if (known.usable.empty()) return;
    if (!std::exchange(known.may_have_left_a_statement, false) && !os::has_other_threads()) {
      for (const FlushUnit flush : known.usable) flush(nullptr);
      return;
    }
    const std::size_t locked_before = known.locked.size();
    flush_or_give_up(known);
    if (known.locked.size() != locked_before) report_locked_unit();
  } catch (const std::exception&) {
    known.loads_seen = 0;  // the next task looks again
  }
}

/// While this lasts, what is written to any regular file goes nowhere. Only those are buffered.
class WritesDiscarded {
 public:
  WritesDiscarded() {
    const std::vector<int> open = os::open_descriptors();
    const os::Descriptor sink = os::create_memory_file("discarded", 0);
    for (const int number : open) {
      struct stat status{};
      if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) continue;
      if ((::fcntl(number, F_GETFL) & O_ACCMODE) == O_RDONLY) continue;
      originals_.emplace_back(number, os::Descriptor::duplicate(number, "start its fork server"));
      os::point_at(number, sink.get());
    }
  }
  WritesDiscarded(const WritesDiscarded&) = delete;
  WritesDiscarded& operator=(const WritesDiscarded&) = delete;
  ~WritesDiscarded() {
    for (const auto& [number, original] : originals_) os::point_at(number, original.get());
  }

 private:
  std::vector<std::pair<int, os::Descriptor>> originals_;
};

}  // namespace

void flush_fortran_units() noexcept {
  if (known_runtimes->may_have_any()) flush_known_and_new(*known_runtimes);
}

void note_fortran_may_be_locked() noexcept { known_runtimes->may_have_left_a_statement = true; }

void flush_fortran_units_unless_locked() noexcept {
  if (!known_runtimes->may_have_any()) return;
  try {
    for (const FlushUnit flush : find_usable_runtimes()) flush_apart(flush, nullptr);
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): finished tasks have been flushed already
  }
}

void flush_fortran_units_of_host() {
  static constinit int output_unit = 6;
  for (const FlushUnit flush : find_runtimes()) {
    if (auto left = flush_apart(flush, may_be_reading_a_pipe() ? &output_unit : nullptr))
      await_at_exit(std::move(left));
  }
}

void forget_fortran_output() {
  // The server of a task's own pool has that worker's, which stay true.
  if (known_runtimes == nullptr) known_runtimes = new FortranRuntimes;
  FortranRuntimes& known = *known_runtimes;
  known.loads_seen = os::count_loads();
  known.usable = find_usable_runtimes();
  if (known.usable.empty()) return;
  {
    const WritesDiscarded discarded;
    flush_or_give_up(known);
  }
  if (!known.locked.empty()) report_locked_unit();
}

}  // namespace isopool::detail
