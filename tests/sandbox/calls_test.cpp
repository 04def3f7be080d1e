// Each way of giving work to a sandboxed pool keeps to its rules for values.
#include <gmock/gmock.h>

#include <isopool/isopool.hpp>
#include <numeric>

#include "support/checks.hpp"

namespace isopool::test {
namespace {

enum Unfixed { unfixed };

class SandboxedCalls : public testing::Test {
 protected:
  SandboxedCalls() { std::iota(array.begin(), array.end(), 1); }

  ProcessPoolExecutor pool{{.max_workers = 1, .sandbox = Sandbox{.result_limit = 2 << 20}}};
  SharedArray<int> array{3};
};

TEST_F(SandboxedCalls, ForEachAndRunCopyAnArraysElementsBack) {
  const SharedArray<int> other_holder = array;
  pool.for_each([](int& element) { element *= 2; }, array);
  EXPECT_EQ(pool.run([](SharedArray<int> own) { return SharedArray<int>(std::move(own))[0]++; }, array), 2);
  pool.run([](const SharedArray<int>& own) { own[1] = 5; }, array);
  pool.run([](SharedArray<int>& own) { own[2] = 7; }, array);
  EXPECT_THAT(std::vector(other_holder.begin(), other_holder.end()), testing::ElementsAre(3, 5, 7));
}

TEST_F(SandboxedCalls, RunLeavesTheArrayAloneIfTheTaskFails) {
  const auto fail = [](const SharedArray<int>& own) {
    own[0] = 9;
    throw std::range_error("late");
  };
  EXPECT_THROW(pool.run(fail, array), std::range_error);
  EXPECT_EQ(array[0], 1);
}

TEST_F(SandboxedCalls, AWritableArrayIsRefusedElsewhere) {
  const auto take = [](const SharedArray<int>& /*own*/) {};
  const Future<SharedArray<int>> made = pool.submit([] { return SharedArray<int>(1); });
  EXPECT_THROW(pool.submit(take, array), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(pool.map(take, std::vector{array})), std::invalid_argument);
  EXPECT_THROW(pool.submit(take, after(made)), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(made.then(pool, take)), std::invalid_argument);
  EXPECT_EQ(made.result().size(), 1U);
}

TEST_F(SandboxedCalls, WhatIsWrittenBackCountsAsAResult) {
  std::vector<Unfixed> values(1);
  const auto change = [](Unfixed& /*value*/) {};
  EXPECT_THROW(pool.run(change, values[0]), std::invalid_argument);
  EXPECT_THROW(pool.for_each(change, values), std::invalid_argument);
}

TEST_F(SandboxedCalls, TheLimitHoldsForResultsStreamsAndHostCalls) {
  static constexpr std::size_t many = 100'000;  // of empty strings, which take more once they are loaded
  using Texts = std::vector<std::string>;
  EXPECT_TRUE(holds<SerializationError>(pool.submit([] { return Texts(many); }).exception(), "result_limit"));

  Stream<Texts> stream = pool.stream([](const Emitter<Texts>& out) { out.emit(Texts(many)); });
  EXPECT_TRUE(holds<SerializationError>(stream.next().exception(), "result_limit"));

  const HostFunction<void(Texts)> host([](const Texts& /*texts*/) {});
  const auto call = [](const HostFunction<void(Texts)>& function) { function(Texts(many)); };
  EXPECT_TRUE(holds<SerializationError>(pool.submit(call, host).exception(), "result_limit"));
}

}  // namespace
}  // namespace isopool::test
