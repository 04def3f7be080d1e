#include "future/sleeper.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <system_error>

#include "future/callback_loop.hpp"
#include "future/event_count.hpp"
#include "os/glibc.hpp"
#include "os/mutex.hpp"
#include "os/proc.hpp"
#include "os/stuck_threads.hpp"

namespace isopool::detail {
namespace {

constinit thread_local pid_t known_thread_id = 0;
constinit std::atomic<Deadline> hurry_end = at_once;

}  // namespace

struct Sleeper::List {
  using Pools = std::vector<std::shared_ptr<WatchedPool>>;

  /// It is never destroyed, since threads may outlive the static objects.
  static List& instance() noexcept {
    alignas(List) static std::array<std::byte, sizeof(List)> storage;
    static List& list = *new (storage.data()) List;
    return list;
  }
  [[gnu::constructor(101)]] static void set_up() {
    instance();
    ::pthread_atfork(nullptr, nullptr, [] {
      known_thread_id = 0;
      CallbackLoop::forget_inherited();
      new (&instance()) List;
    });
  }

  /// Returns the pools' stalls, unless a listed thread or a pool can go on.
  std::optional<std::vector<StalledPool>> find_stalls(const Pools& pools) const ISOPOOL_REQUIRES(mutex) {
    const auto can_go_on = [](const Sleeper& sleeper) {
      // A callback that has arrived since the thread's last look may be the one that it waits for.
      return sleeper.order_ || (sleeper.wait_ != nullptr && sleeper.wait_->is_over()) ||
             (sleeper.user_ != nullptr && sleeper.callbacks_ != nullptr &&
              sleeper.callbacks_->has_arrivals());
    };
    if (std::ranges::any_of(sleepers, can_go_on)) return std::nullopt;
    std::vector<StalledPool> stalls;
    for (const std::shared_ptr<WatchedPool>& pool : pools) {
      std::optional<WatchedPool::Stall> stall = pool->find_stall();
      if (!stall) return std::nullopt;
      stalls.push_back({pool.get(), std::move(*stall)});
    }
    return stalls;
  }

  /// Whether each thread that is not listed has waited since the last look, for what only the others could
  /// do.
  bool are_others_stuck() ISOPOOL_REQUIRES(mutex) {
    os::require_own_proc();
    std::vector<pid_t> listed;
    for (const Sleeper& sleeper : sleepers) listed.push_back(sleeper.thread_);
    std::ranges::sort(listed);
    const std::optional<os::StuckThreads> before =
        std::exchange(others, os::find_stuck_threads(::getpid(), listed, &mutex));
    // A signal handler can post a semaphore.
    return others &&
           (others->count == 0 || (others == before && (others->handled.none() || others->are_all_joining)));
  }

  void end_any_stall(const Pools& pools, std::uint64_t pools_added) ISOPOOL_REQUIRES(mutex) {
    if (!find_stalls(pools) || !are_others_stuck()) return;
    // Again, since a thread that has just ended may have changed anything.
    const std::optional<std::vector<StalledPool>> stalls = find_stalls(pools);
    if (!stalls || WatchedPool::added() != pools_added) return;

    std::vector<Sleeper*> users;
    std::vector<UserWait> waits;
    for (Sleeper& sleeper : sleepers) {
      if (sleeper.user_ == nullptr) continue;
      users.push_back(&sleeper);
      waits.push_back(*sleeper.user_);
      waits.back().has_own_work |=
          sleeper.callbacks_ != nullptr && sleeper.callbacks_->has_queued_callbacks();
    }
    const std::optional<Remedy> remedy = choose_remedy(waits, *stalls, others->count != 0);
    if (!remedy) return;
    const auto pool = std::ranges::find(pools, remedy->pool, &Pools::value_type::get);
    Sleeper& chosen = *users[remedy->wait];
    chosen.order_ = {*remedy, pool != pools.end() ? *pool : nullptr};
    note_stall();
    // If it misses this, it wakes for its next look.
    os::futex_wake(chosen.wait_->word, os::FutexScope::process);
  }

  os::Mutex mutex;
  boost::intrusive::list<Sleeper> sleepers ISOPOOL_GUARDED_BY(mutex);
  std::optional<os::StuckThreads> others ISOPOOL_GUARDED_BY(mutex);  // as last seen
  std::atomic<Deadline> next_look = at_once;  // so that many waits cost no more than one
};

Sleeper::Sleeper(const Wait* wait, const UserWait* user) noexcept
    : wait_(wait),
      user_(user),
      callbacks_(CallbackLoop::current()),
      thread_(known_thread_id != 0 ? known_thread_id : known_thread_id = os::thread_id()) {
  List& list = List::instance();
  const os::LockGuard lock(list.mutex);
  list.sleepers.push_back(*this);
}

void Sleeper::leave() noexcept {
  List& list = List::instance();
  const os::LockGuard lock(list.mutex);
  if (is_linked()) list.sleepers.erase(list.sleepers.iterator_to(*this));
}

std::optional<Sleeper::Order> Sleeper::sleep(const Wait& wait, const UserWait& user, Deadline until) {
  using namespace std::chrono_literals;
  List& list = List::instance();
  const Clock::time_point now = Clock::now();
  if (now >= list.next_look.load()) {
    const std::uint64_t pools_added = WatchedPool::added();
    const List::Pools pools = WatchedPool::all();  // not held through the sleep, or it would keep them alive
    Sleeper looker(&wait, &user);
    try {
      const os::LockGuard lock(list.mutex);
      list.next_look = now + (was_stalled_lately(now) ? 2ms : 100ms);
      list.end_any_stall(pools, pools_added);
    } catch (const std::system_error&) {  // NOLINT(*-empty-catch): /proc does not tell
    }
    looker.leave();
    if (looker.order_) return std::move(looker.order_);
  }
  Sleeper sleeper(&wait, &user);
  sleep_once(wait, until);
  sleeper.leave();
  return std::move(sleeper.order_);
}

void Sleeper::note_stall() noexcept { hurry_end = Clock::now() + std::chrono::seconds(2); }

bool Sleeper::was_stalled_lately(Clock::time_point now) noexcept {
  return now < hurry_end.load(std::memory_order_relaxed);
}

void sleep_idly(const Wait& wait) noexcept {
  std::optional<Sleeper> sleeper;
  if (wait.deadline == never && !wait.is_over()) sleeper.emplace(&wait);
  sleep_on(wait);
}

}  // namespace isopool::detail
