#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <isopool/isopool.hpp>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/checks.hpp"
#include "support/gate.hpp"

namespace isopool::test {
namespace {

std::string proc_path(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::string own_process_name() {
  std::string name;
  std::ifstream("/proc/self/comm") >> name;
  return name;
}
ISOPOOL_TASK(own_process_name);

TEST(ProcessPool, DefaultSizeIsTheUsableCpus) {
  EXPECT_EQ(ProcessPoolExecutor().max_workers(), static_cast<int>(usable_cpus()));
}

TEST(ProcessPool, ListsItsWorkersFromConstructionToShutdown) {
  ProcessPoolExecutor pool(3);
  const std::vector<pid_t> pids = pool.worker_pids();
  EXPECT_EQ(pids.size(), 3U);
  EXPECT_EQ(pool.stats().workers_started, 3U);
  EXPECT_EQ(std::count(pids.begin(), pids.end(), pool.submit([] { return ::getpid(); }).result()), 1);
  pool.shutdown();
  EXPECT_TRUE(pool.worker_pids().empty());
  for (const pid_t pid : pids) EXPECT_FALSE(std::filesystem::exists(proc_path(pid)));
}

TEST(ProcessPool, NamesItsWorkers) {
  EXPECT_EQ(ProcessPoolExecutor(1).submit(own_process_name).result(), "isopool-w0");
}

TEST(ProcessPool, ForkServerRefusesAnInitializerThatIsNoTask) {
  ForkServer server;
  int captured = 0;
  const PoolOptions options{.initializer = [&captured] { ++captured; }, .fork_server = &server};
  EXPECT_TRUE(holds<std::invalid_argument>(thrown_by([&] { const ProcessPoolExecutor pool(options); }),
                                           "initializer"));
}

// A thread that reads a busy worker's results lets them gather, which must end when it waits for a slow one.
TEST(ProcessPool, ResultArrivesWhileALaterTaskWaitsForItsReader) {
  const auto gate = Gate::create();
  const auto pause = [](int microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
  };
  ProcessPoolExecutor pool(1);
  std::vector<Future<void>> futures(30);
  for (Future<void>& future : futures) future = pool.submit(pause, 500);
  futures.push_back(pool.submit(pause, 50'000));
  pool.submit([](const Gate& later) { later.pass(); }, gate);
  for (int i = 0; i != 5; ++i) pool.submit(pause, 0);
  for (const Future<void>& future : futures) EXPECT_FALSE(future.exception());
  gate.open();
}

struct WatchedError : std::runtime_error {
  using std::runtime_error::runtime_error;
  WatchedError(const WatchedError&) = default;
  WatchedError& operator=(const WatchedError&) = default;
  ~WatchedError() override {
    std::array<char, 16> thread{};
    pthread_getname_np(pthread_self(), thread.data(), thread.size());
    if (std::string_view(thread.data()) == "isopool-manager") ++destroyed_on_manager;
  }
  static inline std::atomic<int> destroyed_on_manager = 0;
};
ISOPOOL_EXCEPTION(WatchedError);

TEST(ProcessPool, ManagerNeverDestroysTheExceptionsOfADroppedMap) {
  const auto gate = Gate::create();
  const auto task = [](int item, const Gate& last) {
    if (item == 8) throw WatchedError("dropped");
    if (item == 11) last.pass();
    return item;
  };
  ProcessPoolExecutor pool(1);
  static_cast<void>(pool.map(MapOptions{.chunk_size = 12}, task, std::views::iota(0, 12), broadcast(gate)));
  gate.wait_for_arrivals(1);
  while (pool.stats().failed == 0) std::this_thread::yield();
  gate.open();
  pool.shutdown();
  EXPECT_EQ(WatchedError::destroyed_on_manager, 0);
}

}  // namespace
}  // namespace isopool::test
