#include "schedule/result_loader.hpp"

#include "isopool/errors.hpp"
#include "parts/fakes.hpp"

namespace isopool::detail {
namespace {

class ResultLoading : public testing::Test {
 protected:
  ResultLoading() { pool.submit(job); }

  /// Leaves the value with a waiter, as a thread that waits for the job would have it.
  ResultLoader::Outcome receive(int value) {
    const Slice item = pool.take();
    const Bytes bytes = std::as_bytes(std::span(&value, 1));
    ResultLoader::Waiter waiter{&job, std::nullopt};
    const Scheduler::Lock lock(pool.scheduler);
    EXPECT_FALSE(loader.try_load_now(item, {bytes}));
    loader.load_later({item, false, Payload(bytes, {})}, &waiter);
    EXPECT_EQ(loader.loading(), 1U);
    return std::move(waiter.outcome).value();
  }

  FakePool pool;
  ResultLoader loader{pool.scheduler};
  FakeJob job;
};

TEST_F(ResultLoading, UserCodeNeverRunsUnderTheLock) {
  job.has_plain_result = false;
  ResultLoader::Outcome outcome = receive(5);
  EXPECT_EQ(job.values[0], 0);
  loader.load(std::move(outcome));
  EXPECT_EQ(job.values[0], 5);
  EXPECT_EQ(job.endings, "s");
  EXPECT_EQ(job.releases, 1);
}

TEST_F(ResultLoading, ALargePlainValueWaitsToo) {
  const Slice item = pool.take();
  const std::vector<std::byte> large(100'000);
  const Scheduler::Lock lock(pool.scheduler);
  EXPECT_FALSE(loader.try_load_now(item, {large}));
}

TEST_F(ResultLoading, ALoadThatThrowsFailsItsItem) {
  loader.load(receive(-1));
  EXPECT_TRUE(test::holds<SerializationError>(job.errors[0], "cannot deserialize the result: negative"));
}

TEST_F(ResultLoading, KillRunningCancelsWhatStillWaitsToBeLoaded) {
  job.has_plain_result = false;
  ResultLoader::Outcome outcome = receive(5);
  pool.scheduler.shutdown({.wait = false, .kill_running = true});
  loader.load(std::move(outcome));
  EXPECT_EQ(job.endings, "c");
  EXPECT_EQ(job.values[0], 0);
}

/// Its value is a count of things that take no bytes of the payload.
struct CountingJob final : WireJob {
  CountingJob() { has_plain_result = true; }
  void load(ItemIndex /*item*/, Reader& reader) override { reader.charge(reader.read<std::size_t>(), 1); }
  void publish(ItemIndex /*first*/, ItemIndex /*count*/, Status /*ending*/, const std::exception_ptr& failure,
               CallbackQueue& /*to_run*/) noexcept override {
    error = failure;
  }
  void release() noexcept override {}
  bool try_release() noexcept override { return true; }

  std::exception_ptr error;
};

TEST(SandboxedLoading, ACostlyValueLeavesTheLockAndThenHasTheWholeLimit) {
  FakePool pool({.sandbox = Sandbox{.result_limit = 1'000'000}});
  ResultLoader loader(pool.scheduler);
  const auto fate_of = [&](std::size_t cost) -> std::string {
    CountingJob job;
    pool.submit(job);
    const Slice item = pool.take();
    const Bytes bytes = std::as_bytes(std::span(&cost, 1));
    ResultLoader::Waiter waiter{&job, std::nullopt};
    {
      const Scheduler::Lock lock(pool.scheduler);
      if (loader.try_load_now(item, {bytes})) return "at once";
      loader.load_later({item, false, Payload(bytes, {})}, &waiter);
    }
    loader.load(std::move(waiter.outcome).value());
    return test::holds<SerializationError>(job.error, "result_limit of 1000000") ? "refused" : "later";
  };
  EXPECT_EQ(fate_of(1000), "at once");
  EXPECT_EQ(fate_of(1'000'000), "later");
  EXPECT_EQ(fate_of(1'000'001), "refused");
}

}  // namespace
}  // namespace isopool::detail
