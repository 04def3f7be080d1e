#include "contract/harness.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace isopool::test {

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
