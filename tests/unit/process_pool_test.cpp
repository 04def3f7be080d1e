#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <isopool/isopool.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/checks.hpp"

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

}  // namespace
}  // namespace isopool::test
