#include <cstddef>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Waiting, Executors);

TYPED_TEST(Waiting, AsCompletedYieldsInOrderOfCompletion) {
  TypeParam pool(3);
  const std::vector<Gate> gates{Gate::create(), Gate::create(), Gate::create()};
  std::vector<Future<int>> futures;
  futures.reserve(gates.size());
  for (const Gate& gate : gates) futures.push_back(pool.submit(hold, gate, static_cast<int>(futures.size())));
  std::vector<int> order;
  gates.back().open();
  for (const Future<int>& future : as_completed(futures)) {
    order.push_back(future.result(0s));
    if (order.back() > 0) gates[static_cast<std::size_t>(order.back() - 1)].open();
  }
  EXPECT_EQ(order, std::vector({2, 1, 0}));
}

TYPED_TEST(Waiting, AsCompletedTakesTheKeysOfAMap) {
  TypeParam pool(2);
  std::unordered_map<Future<int>, int> inputs;
  for (const int n : numbers(1'000)) inputs.emplace(pool.submit(square, n), n);
  std::vector<int> results(inputs.size(), -1);
  for (const Future<int>& future : as_completed(inputs | std::views::keys)) {
    results[static_cast<std::size_t>(inputs.at(future))] = future.result(0s);
  }
  EXPECT_EQ(results, squares(1'000));
}

TYPED_TEST(Waiting, WaitTakesAMixOfExecutorsAndPromises) {
  TypeParam first(1);
  TypeParam second(1);
  ThreadPoolExecutor threads(1);
  Promise<int> promise;
  threads.submit([&promise] { promise.set_result(16); });
  const std::vector<Future<int>> futures{first.submit(square, 1), second.submit(square, 2),
                                         threads.submit(square, 3), promise.future()};
  const auto [done, not_done] = wait(futures);
  EXPECT_EQ(done.size(), 4U);
  EXPECT_TRUE(not_done.empty());
  EXPECT_EQ(results_of(futures), std::vector({1, 4, 9, 16}));
}

TYPED_TEST(Waiting, WaitReturnsAtTheFirstCompletionOrException) {
  TypeParam pool(2);
  const BusyWorkers busy(pool, 1);
  std::vector<Future<int>> futures = busy.futures();
  futures.push_back(pool.submit(square, 2));
  EXPECT_EQ(wait(futures, ReturnWhen::first_completed).done, std::vector({futures.back()}));

  futures.push_back(pool.submit(fail, "no luck"));
  const auto [done, not_done] = wait(futures, ReturnWhen::first_exception);
  EXPECT_EQ(done.size(), 2U);
  EXPECT_EQ(not_done.size(), busy.futures().size());
}

TYPED_TEST(Waiting, TimeoutLeavesTheTasksRunning) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  EXPECT_TRUE(wait(busy.futures(), 10ms).done.empty());
  EXPECT_THROW((void)*as_completed(busy.futures(), 10ms).begin(), TimeoutError);
  busy.release();
  EXPECT_EQ(results_of(busy.futures()), numbers(pool.max_workers()));
}

}  // namespace
}  // namespace isopool::test
