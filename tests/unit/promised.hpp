#pragma once

#include <cstddef>
#include <isopool/isopool.hpp>
#include <stdexcept>
#include <vector>

namespace isopool::test {

// Futures that a test settles by hand. Each succeeds with its own index.
struct Promised {
  explicit Promised(std::size_t count) : promises(count) {
    for (Promise<int>& promise : promises) futures.push_back(promise.future());
  }

  void succeed(std::size_t index) { promises[index].set_result(static_cast<int>(index)); }
  void fail(std::size_t index, const char* message) {
    promises[index].set_exception(std::make_exception_ptr(std::runtime_error(message)));
  }

  std::vector<Promise<int>> promises;
  std::vector<Future<int>> futures;
};

}  // namespace isopool::test
