#include <atomic>
#include <cstddef>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

// What holds only where workers share the host's memory, so not under MPI.

struct StoreSquare {
  SharedArray<int> output;
  void operator()(int index) { output[static_cast<std::size_t>(index)] = index * index; }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & output;
  }
};

SharedArray<int> increment_all(SharedArray<int> values) {
  for (int& value : values) ++value;
  return values;
}
ISOPOOL_TASK(increment_all);

int first_after_gate(SharedArray<int> values, const Gate& gate) {
  gate.pass();
  return std::atomic_ref(values[0]).load();
}
ISOPOOL_TASK(first_after_gate);

int loaded_before_the_pool = 0;

CONTRACT_SUITE(SharedMemory, Executors);

TYPED_TEST(SharedMemory, TasksWriteIntoTheCallersArray) {
  SKIP_IN_SANDBOX("a sandbox shares no writable array");
  TypeParam pool(2);
  const SharedArray<int> output(2'000);
  pool.map(StoreSquare{output}, numbers(2'000)).wait();
  EXPECT_EQ(std::vector<int>(output.begin(), output.end()), squares(2'000));
}

TYPED_TEST(SharedMemory, ReturnedArraySharesTheArgumentsElements) {
  SKIP_IN_SANDBOX("a sandbox shares no writable array");
  SharedArray<int> original(3);
  TypeParam pool(1);
  SharedArray<int> returned = pool.submit(increment_all, original).result();
  returned[1] = 7;
  EXPECT_EQ(std::vector<int>(original.begin(), original.end()), std::vector({1, 7, 1}));
}

TYPED_TEST(SharedMemory, RunningTaskSeesALaterWrite) {
  SKIP_IN_SANDBOX("a sandbox shares no writable array");
  const auto gate = Gate::create();
  TypeParam pool(1);
  SharedArray<int> values(1);
  const Future<int> seen = pool.submit(first_after_gate, values, gate);
  gate.wait_for_arrivals(1);
  std::atomic_ref(values[0]).store(5);
  gate.open();
  EXPECT_EQ(seen.result(), 5);
}

TYPED_TEST(SharedMemory, ArrayMadeInATaskIsWritableByLaterWorkers) {
  SKIP_IN_SANDBOX("a sandbox shares no writable array");
  TypeParam pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 1});
  const SharedArray<int> values = pool.submit([] { return SharedArray<int>(2); }).result();
  for (int round = 0; round < 3; ++round) (void)pool.submit(increment_all, values).result();
  EXPECT_EQ(std::vector<int>(values.begin(), values.end()), std::vector({3, 3}));
}

TYPED_TEST(SharedMemory, WorkersSeeDataLoadedBeforeThePool) {
  loaded_before_the_pool = 17;
  TypeParam pool(1);
  EXPECT_EQ(pool.submit([] { return loaded_before_the_pool; }).result(), 17);
}

TYPED_TEST(SharedMemory, InitializerMayCapture) {
  SharedArray<int> marks(1);
  TypeParam pool(PoolOptions{.max_workers = 1, .initializer = [&marks] { marks[0] = 9; }});
  EXPECT_EQ(pool.submit(square, 2).result(), 4);
  EXPECT_EQ(marks[0], 9);
}

TYPED_TEST(SharedMemory, MaxWorkersIsWhatWasAskedFor) { EXPECT_EQ(TypeParam(3).max_workers(), 3); }

TYPED_TEST(SharedMemory, ForEachChangesAnArrayInPlaceAndSoRefusesRetries) {
  SKIP_IN_SANDBOX("a sandbox shares no writable array");
  TypeParam pool(2);
  const SharedArray<int> array(3);
  const auto write_and_throw = [](int& element) { throw std::runtime_error(std::to_string(element = 5)); };
  EXPECT_THROW(pool.for_each({.task = {.retries = 1}}, write_and_throw, array), std::invalid_argument);
  EXPECT_EQ(array.back(), 0);
  EXPECT_THROW(pool.for_each(write_and_throw, array), std::runtime_error);
  EXPECT_EQ(array.back(), 5);
}

}  // namespace
}  // namespace isopool::test
