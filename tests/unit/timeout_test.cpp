#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <isopool/isopool.hpp>
#include <limits>
#include <ratio>
#include <thread>
#include <type_traits>
#include <vector>

namespace isopool::test {
namespace {

using namespace std::chrono_literals;

static_assert(!std::is_convertible_v<int, Timeout>, "a bare number has no unit");

// Whether a read with this timeout waits for a result that comes only after another read has timed out.
bool outlasts_a_short_wait(Timeout timeout) {
  Promise<int> promise;
  const Future<int> future = promise.future();
  const std::jthread setter([&] {
    EXPECT_THROW((void)future.result(10ms), TimeoutError);
    promise.set_result(1);
  });
  return wait(std::vector{future}, timeout).not_done.empty();
}

TEST(Timeouts, DefaultIsNever) { EXPECT_TRUE(outlasts_a_short_wait(Timeout())); }

TEST(Timeouts, HugeDurationsSaturate) {
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::nanoseconds::max()));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::nanoseconds::max() - 1ns));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::hours::max()));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::years(300)));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::duration<std::uint64_t>::max()));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::duration<double>(1e300)));
  EXPECT_TRUE(outlasts_a_short_wait(std::chrono::duration<float>(std::numeric_limits<float>::infinity())));
}

TEST(Timeouts, ZeroNegativeAndTinyOnesExpireYetGiveAReadyValue) {
  Promise<int> unset;
  Promise<int> ready;
  ready.set_result(1);
  for (const Timeout timeout : {Timeout(0s), Timeout(-1ms), Timeout(std::chrono::hours::min()),
                                Timeout(-1e300s), Timeout(std::chrono::duration<int, std::pico>(1))}) {
    EXPECT_THROW((void)unset.future().result(timeout), TimeoutError);
    EXPECT_EQ(ready.future().result(timeout), 1);
  }
}

TEST(Timeouts, NeverExpireEarly) {
  Promise<int> unset;
  for (const std::chrono::duration<double> limit : {0.00005s, 0.0009s, 0.0125s}) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_THROW((void)unset.future().result(limit), TimeoutError);
    EXPECT_GE(std::chrono::steady_clock::now() - start, limit);
  }
}

}  // namespace
}  // namespace isopool::test
