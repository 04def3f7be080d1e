// Both mutexes let one thread in at a time, and leave none asleep for good.

#include "os/mutex.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <type_traits>
#include <vector>

#include "os/glibc.hpp"
#include "os/proc.hpp"

namespace isopool::os {
namespace {

template <class Lock>
constexpr bool can_unlock_by_store = requires(Lock& lock) { lock.unlock_by_store(); };
static_assert(can_unlock_by_store<BriefMutex> && !can_unlock_by_store<Mutex>);

/// `unlock` is given the number of the round.
template <class Lock>
void expect_one_thread_at_a_time(void (*unlock)(Lock&, int)) {
  constexpr int thread_count = 4;
  constexpr int rounds = 20'000;
  Lock lock;
  int count = 0;
  std::vector<std::jthread> threads(thread_count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round != rounds; ++round) {
        lock.lock();
        const int before = count;
        // This outlasts the spin of the others, so that they sleep too.
        if (round % 499 == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
        count = before + 1;
        unlock(lock, round);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, thread_count * rounds);
}

/// Calls `unlock` once another thread sleeps on the lock. The test runs out of time if that one stays asleep.
template <class Lock>
void expect_sleeper_to_get_in(void (*unlock)(Lock&)) {
  Lock lock;
  lock.lock();
  std::atomic<pid_t> sleeper = 0;
  std::atomic<bool> has_entered = false;
  std::jthread thread([&] {
    sleeper = thread_id();
    lock.lock();
    has_entered = true;
    lock.unlock();
  });
  while (sleeper == 0 || is_making_progress(sleeper)) std::this_thread::yield();
  EXPECT_FALSE(has_entered);
  unlock(lock);
  thread.join();
  EXPECT_TRUE(has_entered);
  EXPECT_TRUE(lock.try_lock());
}

TEST(Mutex, LetsOneThreadInAtATime) {
  expect_one_thread_at_a_time<Mutex>([](Mutex& lock, int /*round*/) { lock.unlock(); });
}

TEST(Mutex, WakesASleeper) {
  expect_sleeper_to_get_in<Mutex>([](Mutex& lock) { lock.unlock(); });
}

TEST(BriefMutex, LetsOneThreadInAtATimeHoweverItIsUnlocked) {
  expect_one_thread_at_a_time<BriefMutex>(
      [](BriefMutex& lock, int round) { round % 3 == 0 ? lock.unlock() : lock.unlock_by_store(); });
}

TEST(BriefMutex, LetsASleeperInAfterAStore) {
  expect_sleeper_to_get_in<BriefMutex>([](BriefMutex& lock) { lock.unlock_by_store(); });
}

// No test can pause `unlock_by_store()` between its load and its store, so this makes the store alone.
TEST(BriefMutex, LetsInASleeperWhomTheStoreHasMissed) {
  static_assert(std::is_standard_layout_v<BriefMutex> && sizeof(BriefMutex) == sizeof(FutexWord));
  expect_sleeper_to_get_in<BriefMutex>([](BriefMutex& lock) { reinterpret_cast<FutexWord&>(lock) = 0; });
}

}  // namespace
}  // namespace isopool::os
