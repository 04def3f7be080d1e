#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <exception>
#include <isopool/isopool.hpp>
#include <map>
#include <vector>

#include "contract/tasks.hpp"
#include "support/checks.hpp"
#include "support/event_log.hpp"
#include "support/start_method.hpp"

// Defines Executors and IsolatingExecutors. An executor may have more workers than its constructor was given
// (MPI's count is per rank), so tests go by max_workers().
#include ISOPOOL_EXECUTORS_HEADER

#define CONTRACT_SUITE(name, executors) \
  template <class>                      \
  using name = testing::Test;           \
  TYPED_TEST_SUITE(name, executors, )

// For a test, or the rest of one, that needs what a sandbox refuses.
#define SKIP_IN_SANDBOX(reason) \
  if (::isopool::test::is_sandbox_tested()) GTEST_SKIP() << (reason)

namespace isopool::test {

using namespace std::chrono_literals;

// Keeps workers busy, so that later tasks stay pending. Declare it after the pool: it lets them go when it
// ends, before the pool's destructor waits for them.
class BusyWorkers {
 public:
  template <class Pool>
  explicit BusyWorkers(Pool& pool, int left_idle = 0) {
    const int count = pool.max_workers() - left_idle;
    for (int i = 0; i < count; ++i) futures_.push_back(pool.submit(hold, gate_, i));
    gate_.wait_for_arrivals(count);
  }
  BusyWorkers(const BusyWorkers&) = delete;
  BusyWorkers& operator=(const BusyWorkers&) = delete;
  ~BusyWorkers();

  // Lets the tasks go, and waits for them.
  void release() const;
  const std::vector<Future<int>>& futures() const { return futures_; }

 private:
  Gate gate_ = Gate::create();
  std::vector<Future<int>> futures_;
};

// 0 to count - 1, and their squares.
std::vector<int> numbers(int count);
std::vector<int> squares(int count);

std::vector<int> results_of(const std::vector<Future<int>>& futures);
std::vector<int> read_all(MapResults<int> results);

// Reads a map of squares over numbers(count), expecting each item once and right. Returns the errors by
// index.
using ItemErrors = std::map<std::size_t, std::exception_ptr>;
ItemErrors errors_among_squares(MapResults<int> results, int count);

}  // namespace isopool::test
