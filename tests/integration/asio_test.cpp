#include <isopool/asio.hpp>

#include <csignal>
#include <future>
#include <memory>
#include <string>
#include <thread>

#include <gtest/gtest.h>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/asio/version.hpp>
#if BOOST_ASIO_VERSION >= 102400
#include <boost/asio/deferred.hpp>
#endif
#if BOOST_VERSION >= 108600
#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancel_after.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <memory_resource>
#endif

#include <isopool/isopool.hpp>

namespace isopool::test {
namespace {

namespace asio = boost::asio;

TEST(AsyncWait, KeepsTheContextRunningAndCompletesOnIt) {
  asio::io_context context;
  Promise<int> promise;
  int value = 0;
  std::thread::id handler_thread;
  async_wait(promise.future(), asio::bind_executor(context, [&](const Future<int>& done) {
               value = done.result();
               handler_thread = std::this_thread::get_id();
             }));

  EXPECT_EQ(context.poll(), 0U);
  EXPECT_FALSE(context.stopped());

  const std::jthread setter([&] { promise.set_result(7); });
  context.run();
  EXPECT_EQ(value, 7);
  EXPECT_EQ(handler_thread, std::this_thread::get_id());
}

TEST(AsyncWait, HandlerWithNoExecutorRunsOnTheSystemExecutor) {
  Promise<int> promise;
  promise.set_result(7);
  const auto expect_value_elsewhere = [](auto start) {
    const auto seen = std::make_shared<std::promise<std::pair<int, std::thread::id>>>();
    start([seen](const Future<int>& done) { seen->set_value({done.result(), std::this_thread::get_id()}); });
    const auto [value, thread] = seen->get_future().get();
    EXPECT_EQ(value, 7);
    EXPECT_NE(thread, std::this_thread::get_id());
  };
  async_wait(promise.future(), asio::detached);
  expect_value_elsewhere([&](auto handler) { async_wait(promise.future(), handler); });
#if BOOST_ASIO_VERSION >= 102400
  expect_value_elsewhere([&](auto handler) { async_wait(promise.future(), asio::deferred)(handler); });
#endif
}

TEST(AsyncWait, NeverCompletesInline) {
  asio::io_context context;
  Promise<int> promise;
  promise.set_result(1);
  int calls = 0;
  asio::post(context, [&] {
    async_wait(promise.future(), asio::bind_executor(context, [&](const Future<int>&) { ++calls; }));
    EXPECT_EQ(calls, 0);
  });
  context.run();
  EXPECT_EQ(calls, 1);
}

TEST(AsyncWait, CarriesMoveOnlyHandlersAndValues) {
  asio::io_context context;
  Promise<std::unique_ptr<int>> promise;
  int sum = 0;
  auto handler = [&sum, own = std::make_unique<int>(1)](Future<std::unique_ptr<int>> done) {
    sum = *own + *done.take();
  };
  async_wait(promise.future(), asio::bind_executor(context, std::move(handler)));
  promise.set_result(std::make_unique<int>(2));
  context.run();
  EXPECT_EQ(sum, 3);
}

TEST(AsyncWait, UseFutureSeesCancellation) {
  Promise<void> promise;
  std::future<Future<void>> waited = async_wait(promise.future(), asio::use_future);
  EXPECT_TRUE(promise.future().cancel());
  EXPECT_TRUE(waited.get().cancelled());
}

TEST(AsyncWait, RefusesAnInvalidFuture) {
  EXPECT_THROW(async_wait(Future<void>(), asio::use_future), InvalidStateError);
}

// The sanitizers are the judge of whether the completing thread still touches a destroyed context.
TEST(AsyncWait, StrandAndContextMayEndRightAfterTheHandler) {
  ThreadPoolExecutor pool(1);
  int on_strand = 0;
  for (int round = 0; round < 500; ++round) {
    const auto context = std::make_unique<asio::io_context>();
    const auto strand = asio::make_strand(*context);
    async_wait(pool.submit([] {}), asio::bind_executor(strand, [&](const Future<void>&) {
                 on_strand += strand.running_in_this_thread() ? 1 : 0;
               }));
    context->run();
  }
  EXPECT_EQ(on_strand, 500);
}

int signal_or_square(int signal, int n) {
  if (signal != 0) std::raise(signal);
  return n * n;
}
ISOPOOL_TASK(signal_or_square);

asio::awaitable<void> await_crash_then_value(ProcessPoolExecutor& pool, int& square) {
  const Future<int> crashed =
      co_await async_wait(pool.submit(signal_or_square, SIGKILL, 0), asio::use_awaitable);
  EXPECT_THROW(crashed.result(), WorkerCrashed);
  square = (co_await async_wait(pool.submit(signal_or_square, 0, 9), asio::use_awaitable)).result();
}

TEST(AsyncWait, CoroutineAwaitsAProcessPool) {
  ProcessPoolExecutor pool(1);
  asio::io_context context;
  int square = 0;
  asio::co_spawn(context, await_crash_then_value(pool, square),
                 [](const std::exception_ptr& error) { EXPECT_FALSE(error); });
  context.run();
  EXPECT_EQ(square, 81);
}

#if BOOST_VERSION >= 108600

TEST(AsyncWait, ACancelledWaitCompletesAndLeavesNothingOnItsFuture) {
  asio::io_context context;
  asio::cancellation_signal signal;
  Promise<int> promise;
  const auto calls = std::make_shared<int>(0);
  const auto handler = [calls](const Future<int>& done) { *calls += done.cancelled() ? 1 : 100; };
  async_wait(promise.future(),
             asio::bind_cancellation_slot(signal.slot(), asio::bind_executor(context, handler)));
  signal.emit(asio::cancellation_type::total);
  signal.emit(asio::cancellation_type::terminal);
  EXPECT_EQ(*calls, 0);
  context.run();
  EXPECT_EQ(*calls, 1);
  EXPECT_EQ(calls.use_count(), 2);
  EXPECT_FALSE(signal.slot().has_handler());
  EXPECT_FALSE(promise.future().done());
}

TEST(AsyncWait, CompletesOnceWhenCancellationRacesWithTheValue) {
  ThreadPoolExecutor pool(1);
  asio::cancellation_signal signal;
  for (int round = 0; round != 2000; ++round) {
    asio::io_context context;
    int calls = 0;
    const auto handler = [&](const Future<int>& done) {
      calls += done.cancelled() || done.result() == round ? 1 : 100;
    };
    async_wait(pool.submit([round] { return round; }),
               asio::bind_cancellation_slot(signal.slot(), asio::bind_executor(context, handler)));
    signal.emit(asio::cancellation_type::terminal);
    context.run();
    ASSERT_EQ(calls, 1);
  }
}

asio::awaitable<void> give_up_twice(Future<int> never, int& timeouts) {
  using namespace asio::experimental::awaitable_operators;
  constexpr std::chrono::milliseconds limit{1};
  asio::steady_timer timer(co_await asio::this_coro::executor, limit);
  const auto first =
      co_await (async_wait(never, asio::use_awaitable) || timer.async_wait(asio::use_awaitable));
  timeouts += first.index() == 1 ? 1 : 0;
  const Future<int> second = co_await async_wait(never, asio::cancel_after(limit, asio::use_awaitable));
  timeouts += second.cancelled() ? 1 : 0;
}

TEST(AsyncWait, ATimerCanEndIt) {
  asio::io_context context;
  Promise<int> promise;
  int timeouts = 0;
  asio::co_spawn(context, give_up_twice(promise.future(), timeouts),
                 [](const std::exception_ptr& error) { EXPECT_FALSE(error); });
  context.run();
  EXPECT_EQ(timeouts, 2);
  EXPECT_FALSE(promise.future().done());
}

TEST(AsyncWait, TakesATypeErasedHandler) {
  asio::io_context context;
  asio::cancellation_signal signal;
  Promise<int> promises[2];
  promises[0].set_result(7);
  int sum = 0;
  const auto add = asio::bind_executor(context, [&](const Future<int>& done) {
    EXPECT_TRUE(context.get_executor().running_in_this_thread());
    sum += done.cancelled() ? 10 : done.result();
  });
  using Erased = asio::any_completion_handler<void(Future<int>)>;
  asio::post(context, [&] {
    async_wait(promises[0].future(), Erased(add));
    async_wait(promises[1].future(), Erased(asio::bind_cancellation_slot(signal.slot(), add)));
    signal.emit(asio::cancellation_type::terminal);
    EXPECT_EQ(sum, 0);
  });
  context.run();
  EXPECT_EQ(sum, 17);
}

TEST(AsyncWait, UsesTheHandlersAllocatorAndFreesAllBeforeTheCall) {
  struct Counting : std::pmr::memory_resource {
    void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
      return ++live, ::operator new(size);
    }
    void do_deallocate(void* block, std::size_t /*size*/, std::size_t /*alignment*/) override {
      --live, ::operator delete(block);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
    int live = 0;
  } memory;
  asio::io_context context;
  Promise<int> promise;
  int live_in_handler = -1;
  const auto handler =
      asio::bind_executor(context, [&](const Future<int>& /*done*/) { live_in_handler = memory.live; });
  async_wait(promise.future(),
             asio::bind_allocator(std::pmr::polymorphic_allocator<std::byte>(&memory), handler));
  EXPECT_EQ(memory.live, 1);
  promise.set_result(1);
  EXPECT_EQ(memory.live, 1);
  context.run();
  EXPECT_EQ(live_in_handler, 0);
}

#endif

}  // namespace
}  // namespace isopool::test
