// A runtime's threads never run the user's code, so a proof of deadlock leaves them out, and no others.

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <latch>
#include <optional>
#include <thread>
#include <vector>

#include "os/pipe.hpp"
#include "os/proc.hpp"
#include "os/signals.hpp"
#include "os/stuck_threads.hpp"
#include "os/thread.hpp"

namespace isopool::os {
namespace {

/// A thread that does `first` and then waits for I/O, until this is destroyed.
class PollingThread {
 public:
  explicit PollingThread(void (*first)())
      : thread_([this, first] {
          first();
          is_ready_.count_down();
          pollfd stop{stop_.reader.get(), POLLIN, 0};
          ::poll(&stop, 1, -1);
        }) {
    is_ready_.wait();
  }
  PollingThread(const PollingThread&) = delete;
  PollingThread& operator=(const PollingThread&) = delete;
  ~PollingThread() { Pipe::notify(stop_.writer); }

 private:
  Pipe stop_ = Pipe::create();
  std::latch is_ready_{1};
  std::jthread thread_;
};

class RuntimeThreads : public testing::Test {
 protected:
  RuntimeThreads() { std::ranges::sort(older_); }

  static void take_own_name() { name_this_thread("async"); }
  static void block_every_signal() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  }

  [[nodiscard]] bool is_left_out() const { return find_stuck_threads(::getpid(), older_) == StuckThreads(); }

  std::optional<PollingThread> thread_;

 private:
  std::vector<pid_t> older_ = threads_of(::getpid());
};

TEST_F(RuntimeThreads, OneThatTakesAnotherNameIsLeftOut) {
  start_runtime_threads([&] { thread_.emplace(take_own_name); });
  EXPECT_TRUE(is_left_out());
}

TEST_F(RuntimeThreads, OneThatTakesAnotherMaskIsLeftOut) {
  start_runtime_threads([&] { thread_.emplace(block_every_signal); });
  EXPECT_TRUE(is_left_out());
}

TEST_F(RuntimeThreads, AThreadOfTheProgramThatBlocksEverySignalCounts) {
  thread_.emplace(block_every_signal);
  EXPECT_FALSE(is_left_out());
}

TEST_F(RuntimeThreads, AThreadThatACallbackStartsCounts) {
  const SignalsBlocked as_on_a_pools_thread;
  thread_.emplace(take_own_name);
  EXPECT_FALSE(is_left_out());
}

}  // namespace
}  // namespace isopool::os
