#include <gtest/gtest.h>

#include <chrono>
#include <isopool/isopool.hpp>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_set>
#include <utility>
#include <vector>

#include "support/checks.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

static_assert(std::is_same_v<decltype(std::declval<Future<std::string>&>().result()), const std::string&>);
static_assert(std::is_same_v<decltype(std::declval<Future<std::string>>().result()), std::string>);
static_assert(!std::is_copy_constructible_v<Promise<int>> && std::is_move_constructible_v<Promise<int>>);

TEST(Promises, DriveTheirFutureThroughItsStates) {
  Promise<int> promise;
  Future<int> future = promise.future();
  EXPECT_FALSE(future.running() || future.done());
  EXPECT_TRUE(promise.set_running());
  EXPECT_TRUE(future.running());
  EXPECT_FALSE(future.cancel());
  promise.set_result(3);
  EXPECT_FALSE(future.running());
  EXPECT_EQ(future.result(0s), 3);
}

TEST(Promises, CarryAnExceptionOrNoValue) {
  Promise<void> succeeding;
  Promise<void> failing;
  succeeding.set_result();
  failing.set_exception(std::make_exception_ptr(std::range_error("too far")));
  EXPECT_FALSE(succeeding.future().exception(0s));
  EXPECT_THROW(failing.future().result(0s), std::range_error);
}

TEST(Promises, RefuseASecondOutcomeAndKeepTheFirst) {
  Promise<int> promise;
  promise.set_result(1);
  EXPECT_THROW(promise.set_result(2), InvalidStateError);
  EXPECT_THROW(promise.set_exception(std::make_exception_ptr(Error("late"))), InvalidStateError);
  EXPECT_EQ(promise.future().result(), 1);
}

TEST(Promises, LearnOfCancellationFromSetRunning) {
  Promise<int> promise;
  EXPECT_TRUE(promise.future().cancel());
  EXPECT_FALSE(promise.set_running());
  EXPECT_TRUE(promise.future().cancelled());
}

TEST(Promises, FailTheirFutureWhenDroppedOrOverwritten) {
  EXPECT_TRUE(holds<InvalidStateError>([] { return Promise<int>().future(); }().exception(0s)));
  Promise<int> promise;
  const Future<int> orphan = promise.future();
  promise = Promise<int>();
  EXPECT_TRUE(holds<InvalidStateError>(orphan.exception(0s)));
}

TEST(Promises, KeepTheirFutureWhenMoved) {
  auto original = std::make_unique<Promise<int>>();
  const Future<int> future = original->future();
  Promise<int> moved = std::move(*original);
  original.reset();
  EXPECT_FALSE(future.done());
  moved.set_result(4);
  EXPECT_EQ(future.result(0s), 4);
}

TEST(FutureHandles, DefaultOneIsInvalid) {
  Future<int> future;
  EXPECT_FALSE(future.valid());
  EXPECT_THROW((void)future.result(), InvalidStateError);
  EXPECT_THROW((void)future.exception(), InvalidStateError);
  EXPECT_THROW((void)future.done(), InvalidStateError);
  EXPECT_THROW(future.cancel(), InvalidStateError);
  EXPECT_THROW(future.kill(), InvalidStateError);
  EXPECT_THROW(future.add_done_callback([](const Future<int>&) {}), InvalidStateError);
  EXPECT_THROW((void)wait(std::vector{future}), InvalidStateError);
}

TEST(FutureHandles, CompareAndHashByIdentity) {
  Promise<int> first;
  Promise<int> second;
  EXPECT_TRUE(first.future() == first.future());
  EXPECT_TRUE(first.future() != second.future());
  EXPECT_NE(first.future() < second.future(), second.future() < first.future());
  EXPECT_EQ((std::unordered_set{first.future(), second.future(), first.future()}).size(), 2U);
}

TEST(FutureHandles, RvalueResultCopiesWhileOthersCanReadIt) {
  const std::string text(100, 'x');
  Promise<std::string> promise;
  promise.set_result(text);
  EXPECT_EQ(promise.future().result(), text);
  EXPECT_EQ(promise.future().result(), text);
}

TEST(FutureHandles, RvalueResultMovesWhenNobodyElseCanReadIt) {
  Future<std::string> future;
  {
    Promise<std::string> promise;
    promise.set_result(std::string(100, 'x'));
    future = promise.future();
  }
  const void* const storage = future.result().data();
  const std::string moved = std::move(future).result();
  EXPECT_EQ(moved.data(), storage);
}

TEST(FutureHandles, TakeEmptiesEveryCopy) {
  Promise<std::string> promise;
  promise.set_result("only once");
  EXPECT_EQ(promise.future().take(), "only once");
  EXPECT_THROW((void)promise.future().take(), InvalidStateError);
  EXPECT_THROW((void)promise.future().result(), InvalidStateError);
}

TEST(FutureHandles, CallbackIsReleasedOnceItHasRun) {
  Promise<int> promise;
  const auto seen = std::make_shared<int>(0);
  promise.future().add_done_callback([seen](const Future<int>& done) { *seen = done.result(); });
  promise.set_result(8);
  EXPECT_EQ(*seen, 8);
  EXPECT_EQ(seen.use_count(), 1);
}

}  // namespace
}  // namespace isopool::test
