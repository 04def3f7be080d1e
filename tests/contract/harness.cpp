#include "contract/harness.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <string>
#include <thread>
#include <utility>

namespace isopool::test {
namespace {

// The name of any thread that belongs to a pool. Those of MPI last until the program ends.
std::string find_pool_thread() {
  for (const std::filesystem::path& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread / "comm") >> name;
    if (name.starts_with("isopool-") && name != "isopool-mpi" && name != "isopool-pulse" &&
        name != "isopool-runtime")
      return name;
  }
  return "";
}

// Nobody joins the threads of a pool that its own callback has destroyed. The last of them frees the pool,
// which detaches the others. An exit before that would look like a leak of those that have already ended.
class PoolThreadsEnd : public testing::Environment {
  void TearDown() override {
    const auto limit = std::chrono::steady_clock::now() + patience;
    while (!find_pool_thread().empty() && std::chrono::steady_clock::now() < limit)
      std::this_thread::sleep_for(1ms);
    EXPECT_EQ(find_pool_thread(), "");
  }
};
[[maybe_unused]] const testing::Environment* const pool_threads_end =
    testing::AddGlobalTestEnvironment(new PoolThreadsEnd);

}  // namespace

BusyWorkers::~BusyWorkers() { gate_.open(); }

void BusyWorkers::release() const {
  gate_.open();
  EXPECT_TRUE(wait(futures_, patience).not_done.empty());
}

std::vector<int> numbers(int count) {
  std::vector<int> values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::vector<int> squares(int count) {
  std::vector<int> values = numbers(count);
  for (int& value : values) value *= value;
  return values;
}

std::vector<int> results_of(const std::vector<Future<int>>& futures) {
  std::vector<int> values;
  values.reserve(futures.size());
  for (const Future<int>& future : futures) values.push_back(future.result(patience));
  return values;
}

std::vector<int> read_all(MapResults<int> results) {
  std::vector<int> values;
  for (const int value : results) values.push_back(value);
  return values;
}

ItemErrors errors_among_squares(MapResults<int> results, int count) {
  ItemErrors errors;
  std::vector<int> indexes;
  for (auto&& outcome : std::move(results).outcomes()) {
    const int index = static_cast<int>(outcome.index());
    indexes.push_back(index);
    if (outcome.ok()) {
      EXPECT_EQ(outcome.value(), index * index);
    } else {
      errors.emplace(outcome.index(), outcome.exception());
    }
  }
  std::sort(indexes.begin(), indexes.end());
  EXPECT_EQ(indexes, numbers(count));
  return errors;
}

}  // namespace isopool::test
