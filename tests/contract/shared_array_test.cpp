#include <cstddef>
#include <numeric>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// Read-only arrays, which an executor may copy. Tasks that write to one are in shared_memory_test.cpp.

int sum_of(const SharedArray<const int>& values) { return std::accumulate(values.begin(), values.end(), 0); }
ISOPOOL_TASK(sum_of);

int sum_of_all(const std::vector<SharedArray<const int>>& arrays) {
  int sum = 0;
  for (const SharedArray<const int>& array : arrays) sum += sum_of(array);
  return sum;
}
ISOPOOL_TASK(sum_of_all);

SharedArray<const int> table_of_squares(int count) {
  SharedArray<int> table(static_cast<std::size_t>(count));
  int n = 0;
  for (int& entry : table) entry = square(n++);
  return table;
}
ISOPOOL_TASK(table_of_squares);

struct LookUp {
  SharedArray<const int> table;
  int operator()(int index) const { return table[static_cast<std::size_t>(index)]; }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & table;
  }
};

CONTRACT_SUITE(ReadOnlyArrays, Executors);

TYPED_TEST(ReadOnlyArrays, MayBeMadeBeforeOrAfterThePool) {
  const SharedArray<const int> before = table_of_squares(4);
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(sum_of, before).result(), 14);
  EXPECT_EQ(pool.submit(sum_of, table_of_squares(5)).result(), 30);
  EXPECT_EQ(pool.submit(sum_of, table_of_squares(0)).result(), 0);
}

TYPED_TEST(ReadOnlyArrays, PendingTaskKeepsItsArrayAlive) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Future<int> sum = pool.submit(sum_of, table_of_squares(4));
  const SharedArray<const int> might_reuse_the_memory = table_of_squares(2);
  busy.release();
  EXPECT_EQ(sum.result(), 14);
}

TYPED_TEST(ReadOnlyArrays, CrossInsideContainers) {
  TypeParam pool(1);
  const SharedArray<const int> twice = table_of_squares(4);
  EXPECT_EQ(pool.submit(sum_of_all, std::vector{twice, table_of_squares(3), twice}).result(), 33);
}

TYPED_TEST(ReadOnlyArrays, CrossAsAMemberOfTheTask) {
  TypeParam pool(2);
  EXPECT_EQ(read_all(pool.map(LookUp{table_of_squares(1'000)}, numbers(1'000))), squares(1'000));
}

TYPED_TEST(ReadOnlyArrays, OneMadeInATaskOutlivesItsWorkerAndPool) {
  const SharedArray<const int> table = TypeParam(1).submit(table_of_squares, 100).result();
  EXPECT_EQ(std::vector<int>(table.begin(), table.end()), squares(100));
  TypeParam other(1);
  EXPECT_EQ(other.submit(sum_of, table).result(), sum_of(table));
}

}  // namespace
}  // namespace isopool::test
