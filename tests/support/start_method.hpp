#pragma once

#include <cstdlib>

#include <filesystem>
#include <isopool/options.hpp>
#include <utility>
#include "support/scratch.hpp"

namespace isopool::test {

// CTest runs the suites a second time with this variable set.
inline StartMethod tested_start_method() {
  return std::getenv("ISOPOOL_TEST_SPAWN") != nullptr ? StartMethod::spawn : StartMethod::fork;
}

// It runs the contract suite a third time with this one.
inline bool is_sandbox_tested() { return std::getenv("ISOPOOL_TEST_SANDBOX") != nullptr; }

inline PoolOptions as_tested(PoolOptions options) {
  options.start_method = tested_start_method();
  // Gates and counters are files in the scratch folder.
  if (is_sandbox_tested())
    options.sandbox = Sandbox{.write = {std::filesystem::path(scratch_path()).parent_path()}};
  return options;
}

// A pool with those settings. One type serves all runs, so the suites are compiled once.
template <class Pool>
class Tested : public Pool {
 public:
  Tested() : Tested(PoolOptions{}) {}
  explicit Tested(int workers) : Tested(PoolOptions{.max_workers = workers}) {}
  explicit Tested(PoolOptions options) : Pool(as_tested(std::move(options))) {}
};

}  // namespace isopool::test
