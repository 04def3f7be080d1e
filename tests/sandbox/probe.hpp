// A probe tries one thing in a worker. It aims only at files, listeners and processes that its test has made.
#pragma once

#include <gtest/gtest.h>

#include <cerrno>
#include <optional>
#include <string>

#include "isopool/isopool.hpp"

namespace isopool::test {

// Returns zero for success, and otherwise an errno. All probes share one task, which keeps the build short.
using Probe = int (*)(const std::string& aim);

// Turns what a system call returns into that.
inline int error_of(long result) { return result < 0 ? errno : 0; }

Future<int> submit_probe(ProcessPoolExecutor& pool, Probe probe, const std::string& aim = {},
                         const TaskOptions& options = {});
inline int run_probe(ProcessPoolExecutor& pool, Probe probe, const std::string& aim = {}) {
  return submit_probe(pool, probe, aim).result();
}

std::string make_scratch_folder();
void write_file(const std::string& path, const std::string& text);
std::string read_file(const std::string& path);

// Has a sandboxed pool with a folder to read and one to write, and an unconfined pool as its control.
class ProbeTest : public testing::Test {
 protected:
  ProcessPoolExecutor& sandboxed();
  ProcessPoolExecutor& unconfined();

  // Each holds if the probe has that fate in the sandbox. The last two also need it to succeed in the
  // control.
  testing::AssertionResult is_allowed(Probe probe, const std::string& aim = {});
  testing::AssertionResult is_refused(Probe probe, const std::string& aim = {});
  testing::AssertionResult is_violation(const std::string& call, Probe probe, const std::string& aim = {});

  const std::string readable_ = make_scratch_folder();
  const std::string writable_ = make_scratch_folder();
  const std::string hidden_ = make_scratch_folder();
  // A test may change these until it first uses a pool.
  PoolOptions options_{.max_workers = 1, .sandbox = Sandbox{.read = {readable_}, .write = {writable_}}};

 private:
  testing::AssertionResult succeeds_in_control(Probe probe, const std::string& aim);

  std::optional<ProcessPoolExecutor> sandboxed_;
  std::optional<ProcessPoolExecutor> unconfined_;
};

}  // namespace isopool::test
