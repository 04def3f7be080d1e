#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include <isopool/isopool.hpp>

#include "kit/board.hpp"
#include "kit/leak_check.hpp"
#include "kit/outcome.hpp"
#include "kit/processes.hpp"
#include "kit/tasks.hpp"
#include "support/checks.hpp"
#include "support/sanitized.hpp"
#include "support/start_method.hpp"

namespace faults {

using namespace std::chrono_literals;
using isopool::MapOptions;
using isopool::PoolOptions;
using isopool::TaskOptions;
using isopool::test::contains;
using isopool::test::thrown_by;
using ProcessPool = isopool::test::Tested<isopool::ProcessPoolExecutor>;
using ThreadPool = isopool::ThreadPoolExecutor;
using BothPools = testing::Types<ProcessPool, ThreadPool>;
using IntFuture = isopool::Future<int>;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
constexpr uid_t nobody = 65534;

// Gives each test a clean board, and fails it if it leaves anything behind.
class FaultTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  LeakCheck leak_check_;
};

// A forked copy of the test, in a process group of its own, for scenarios that change or end a whole process.
// It exits with 0 if `body` meets its expectations and leaks nothing.
class HostProcess {
 public:
  explicit HostProcess(const std::function<void()>& body);
  HostProcess(const HostProcess&) = delete;
  HostProcess& operator=(const HostProcess&) = delete;
  HostProcess(HostProcess&&) = delete;
  HostProcess& operator=(HostProcess&&) = delete;
  ~HostProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // "exit 0", "signal 9" and so on.
  std::string wait();

 private:
  pid_t pid_;
};

void in_host_process(const std::function<void()>& body);

// What `body`, in a host process, and its workers write to that descriptor.
std::string written_to(int descriptor, const std::function<void()>& body);

// Reaps what a dead host has orphaned. False if some of it outlives `limit`.
bool orphans_end_within(std::chrono::seconds limit);

// 0, 1, ..., count - 1.
std::vector<int> first_ids(int count);

}  // namespace faults
