// Tasks that are submitted after one future share its value, and leave nothing behind on it.

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(SharedInputs, Executors);

// Counts how often it is copied or saved in this process.
struct Model {
  static inline std::atomic<int> duplicates = 0;

  Model() = default;
  explicit Model(std::size_t size) : weights(size, 1) {}
  Model(const Model& other) : weights(other.weights) { ++duplicates; }
  Model(Model&&) = default;
  Model& operator=(const Model&) = delete;
  Model& operator=(Model&&) = default;
  ~Model() = default;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    if (Archive::is_saving::value) ++duplicates;
    archive & weights;
  }

  std::string weights;
};

constexpr std::size_t large = 100'000;

TYPED_TEST(SharedInputs, ManyReadersOfALargeValueCopyItTwiceAtMost) {
  TypeParam pool(1);
  const auto size_of = [](const Model& model) { return static_cast<int>(model.weights.size()); };
  for (const bool is_set_first : {false, true}) {
    Model::duplicates = 0;
    Promise<Model> model;
    const BusyWorkers busy(pool);
    if (is_set_first) model.set_result(Model(large));
    std::vector<Future<int>> sizes(20);
    for (Future<int>& size : sizes) size = pool.submit(size_of, after(model.future()));
    if (!is_set_first) model.set_result(Model(large));
    busy.release();
    EXPECT_EQ(results_of(sizes), std::vector<int>(20, large));
    EXPECT_LE(Model::duplicates, 2);
  }
}

TYPED_TEST(SharedInputs, ATaskThatChangesItsArgumentHasItsOwn) {
  TypeParam pool(1);
  const auto by_value = [](std::vector<int> values) { return ++values.front(); };
  const auto by_rvalue = [](std::vector<int>&& values) { return ++values.front(); };  // NOLINT(*-not-moved)
  const auto by_view = [](std::span<const int> values) { return values.front() + 1; };
  const Future<std::vector<int>> input = pool.submit([] { return std::vector<int>(large, 1); });
  std::vector<Future<int>> firsts;
  for (int round = 0; round != 3; ++round) {
    firsts.push_back(pool.submit(by_value, after(input)));
    firsts.push_back(pool.submit(by_rvalue, after(input)));
    firsts.push_back(pool.submit(by_view, after(input)));
  }
  EXPECT_EQ(results_of(firsts), std::vector<int>(9, 2));
  EXPECT_EQ(input.result().front(), 1);
}

TYPED_TEST(SharedInputs, TakeLeavesTheValueToTasksThatStillNeedIt) {
  TypeParam pool(1);
  const auto join = [](const std::string& text, int number, std::string_view view) {
    return text + std::to_string(number) + std::string(view);
  };
  const std::string long_text(100, 'a');
  Promise<std::string> text;
  Promise<int> number;
  Promise<void> start;
  const Future<std::string> joined = pool.submit(join, after(text.future()), after(number.future()),
                                                 after(text.future()), after(start.future()));
  text.set_result(long_text);
  number.set_result(5);
  EXPECT_EQ(text.future().take(), long_text);
  EXPECT_EQ(number.future().take(), 5);
  EXPECT_THROW(text.future().result(), InvalidStateError);
  const Future<std::string> late = pool.submit(join, after(text.future()), 1, "");
  start.set_result();
  EXPECT_EQ(joined.result(), long_text + '5' + long_text);
  EXPECT_TRUE(holds<InvalidStateError>(late.exception()));
}

TYPED_TEST(SharedInputs, TakeMovesAValueThatNoTaskNeeds) {
  TypeParam pool(1);
  Promise<Model> model;
  model.set_result(Model(large));
  pool.submit([](const Model& /*model*/) {}, after(model.future())).result();
  Model::duplicates = 0;
  EXPECT_EQ(model.future().take().weights.size(), large);
  EXPECT_EQ(Model::duplicates, 0);
}

TYPED_TEST(SharedInputs, ATaskThatEndsEarlyLeavesNothingOnItsInput) {
  Promise<int> late;
  std::weak_ptr<detail::Backend> kept_by_tasks;
  {
    TypeParam pool(1);
    const Future<int> cancelled = pool.submit(square, after(late.future()));
    kept_by_tasks = detail::FutureAccess::state(cancelled).pool();
    EXPECT_TRUE(cancelled.cancel());
    const auto soon = std::chrono::steady_clock::now() + 1ms;
    EXPECT_TRUE(
        holds<TaskTimeout>(pool.submit({.deadline = soon}, square, after(late.future())).exception()));
  }
  for (const auto end = std::chrono::steady_clock::now() + patience;
       !kept_by_tasks.expired() && std::chrono::steady_clock::now() < end;)
    std::this_thread::yield();  // the thread that calls MPI lets go a moment later
  EXPECT_TRUE(kept_by_tasks.expired());
  late.set_result(1);
}

}  // namespace
}  // namespace isopool::test
