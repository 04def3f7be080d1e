// What to do when every thread of the program waits, and no pool can go on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <thread>

#include "future/watched_pool.hpp"

namespace isopool::detail {

/// The wait of one of the program's threads, or of the user's code on a thread of a pool.
struct UserWait {
  enum class Purpose : std::uint8_t {
    result,      // it can throw
    shutdown,    // for all the work of `pool`
    abandoning,  // the same, in a destructor that an exception or the program's exit has called
    exit,        // for work of any pool
  };

  Purpose purpose = Purpose::result;
  const WatchedPool* pool = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  bool is_in_user_code = false;  // a task, callback or host function, which others may be waiting for
  bool has_reported = false;
  bool has_own_work = false;         // a subtask that it waits for, or callbacks that it holds up
  bool holds_up_host_calls = false;  // it is in a host function that the awaited tasks have called
};

struct StalledPool {
  WatchedPool* pool;
  WatchedPool::Stall stall;
};

struct Remedy {
  enum class Kind : std::uint8_t {
    run_own_work,
    add_spare,
    refuse_host_calls,
    cut_streams,
    abandon_promises,
    fail_wait,
    fail_awaiting,
    report  // nothing else would help
  };

  Kind kind{};
  std::size_t wait = 0;         // whose thread carries it out
  WatchedPool* pool = nullptr;  // null for a remedy that concerns only the wait

  // These explain a failure.
  std::optional<WatchedPool::FullStream> full_stream{};  // the waiting thread's own, if it has one
  std::exception_ptr spare_failure{};
};

/// Chooses the one that loses least. Returns nothing if none would help. `has_other_waits` says that some
/// threads wait outside the library.
[[nodiscard]] std::optional<Remedy> choose_remedy(std::span<const UserWait> waits,
                                                  std::span<const StalledPool> pools, bool has_other_waits);

/// Says on standard error why the program hangs.
void report_hang() noexcept;

/// Returns the Deadlock that a remedy fails a wait or some tasks with. `awaited` is such as "a future".
[[nodiscard]] std::exception_ptr deadlock_error(const Remedy& remedy, const UserWait& wait,
                                                const char* awaited) noexcept;

}  // namespace isopool::detail
