// Finding out that the whole program waits for itself.
//
// Every thread that sleeps in the library with no time limit is listed, and needs the list's lock to go on.
// So whoever holds that lock sees them all stand still. If none of their waits is over, no pool can go on by
// itself, and /proc shows no other thread that could, then nothing will ever happen again.
#pragma once

#include <sys/types.h>

#include <boost/intrusive/list_hook.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "future/remedy.hpp"
#include "isopool/detail/future/backend.hpp"

namespace isopool::detail {

class CallbackLoop;

/// Lists its thread as asleep for as long as it lives. Meanwhile the thread takes no other lock, and changes
/// nothing.
class Sleeper : public boost::intrusive::list_base_hook<> {
 public:
  /// What the thread is to do about a stall.
  struct Order {
    Remedy remedy;
    std::shared_ptr<WatchedPool> pool;  // keeps the remedy's alive
  };

  /// A pool's own thread that is woken from outside the process has no `wait`: the pool answers for it.
  explicit Sleeper(const Wait* wait = nullptr, const UserWait* user = nullptr) noexcept;
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper() { leave(); }

  /// Sleeps in a user's wait until that time at the latest, after looking for a stall of the whole program.
  /// Returns an order if any thread has found one, and has chosen this thread to end it.
  [[nodiscard]] static std::optional<Order> sleep(const Wait& wait, const UserWait& user, Deadline until);

  /// For a while after a stall has been ended, waits look for the next one much more often.
  static void note_stall() noexcept;
  [[nodiscard]] static bool was_stalled_lately(Clock::time_point now) noexcept;

 private:
  struct List;

  void leave() noexcept;

  const Wait* const wait_;
  const UserWait* const user_;
  const CallbackLoop* const callbacks_;
  const pid_t thread_;
  std::optional<Order> order_;  // guarded by the list's lock
};

/// As `sleep_on`, for a thread of the library's own that has nothing to do. With a deadline it is not listed.
void sleep_idly(const Wait& wait) noexcept;

}  // namespace isopool::detail
