#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <isopool/isopool.hpp>
#include <limits>
#include <ranges>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "support/checks.hpp"

namespace isopool::test {
namespace {

static_assert(std::ranges::contiguous_range<SharedArray<double>> &&
              std::ranges::sized_range<SharedArray<double>>);
static_assert(std::is_convertible_v<SharedArray<int>, SharedArray<const int>>);
static_assert(!std::is_constructible_v<SharedArray<int>, SharedArray<const int>>);
static_assert(std::is_same_v<std::ranges::range_reference_t<SharedArray<const int>>, const int&>);

class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t limit) {
    ::getrlimit(RLIMIT_NOFILE, &original_);
    const rlimit lowered{.rlim_cur = limit, .rlim_max = original_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &lowered), 0);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &original_); }

 private:
  rlimit original_{};
};

SharedArray<int> array_holding(int value) {
  SharedArray<int> array(1);
  array[0] = value;
  return array;
}
ISOPOOL_TASK(array_holding);

int count_at_own_index(const std::vector<SharedArray<int>>& arrays) {
  int index = 0;
  int right = 0;
  for (const SharedArray<int>& array : arrays) right += array[0] == index++ ? 1 : 0;
  return right;
}
ISOPOOL_TASK(count_at_own_index);

TEST(SharedArrays, StartZeroFilledEvenWhereAnotherJustWas) {
  for (const std::size_t count : {0U, 1U, 1U, 1'024U, 1'025U, 1'024U, 300'000U, 300'000U}) {
    SharedArray<int> array(count);
    ASSERT_EQ(array.size(), count);
    EXPECT_EQ(static_cast<std::size_t>(std::count(array.begin(), array.end(), 0)), count);
    std::fill(array.begin(), array.end(), -1);
  }
}

TEST(SharedArrays, CopiesShareTheElementsAndKeepThemAlive) {
  SharedArray<int> original(2);
  const SharedArray<const int> read_only = original;
  original[1] = 5;
  original = SharedArray<int>(2);
  EXPECT_EQ(read_only[1], 5);
  EXPECT_EQ(std::span(read_only).back(), 5);
}

TEST(SharedArrays, AlignTheirElements) {
  struct alignas(256) Block {
    char byte;
  };
  const SharedArray<char> neighbour(3);
  const SharedArray<Block> blocks(2);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(blocks.data()) % alignof(Block), 0U);
}

TEST(SharedArrays, CountWhoseBytesOverflowIsRefused) {
  const std::size_t wraps_to_eight_bytes = (std::numeric_limits<std::size_t>::max() / 8) + 2;
  EXPECT_TRUE(
      holds<std::exception>(thrown_by([&] { const SharedArray<double> array(wraps_to_eight_bytes); })));
}

TEST(SharedArrays, WorkerCannotWriteThroughAConstOne) {
  ProcessPoolExecutor pool(1);
  const SharedArray<int> array = array_holding(1);
  const auto overwrite = [](const SharedArray<const int>& values) {
    *const_cast<volatile int*>(values.data()) = 2;
  };
  EXPECT_TRUE(holds<WorkerCrashed>(pool.submit(overwrite, array).exception()));
  EXPECT_EQ(array[0], 1);
}

TEST(SharedArrays, TenThousandLiveUnderALimitOf1024Descriptors) {
  const DescriptorLimit limit(1'024);
  ProcessPoolExecutor pool(2);
  std::vector<SharedArray<int>> arrays;
  arrays.reserve(10'000);
  for (int i = 0; i < 10'000; ++i) arrays.push_back(array_holding(i));
  EXPECT_EQ(pool.submit(count_at_own_index, arrays).result(), 10'000);
}

TEST(SharedArrays, TenThousandMadeInTasksLiveUnderTheSameLimit) {
  const DescriptorLimit limit(1'024);
  ProcessPoolExecutor pool(2);
  std::vector<SharedArray<int>> arrays;
  for (const SharedArray<int>& array : pool.map(array_holding, std::views::iota(0, 10'000)))
    arrays.push_back(array);
  EXPECT_EQ(count_at_own_index(arrays), 10'000);
  EXPECT_EQ(pool.submit(count_at_own_index, arrays).result(), 10'000);
}

}  // namespace
}  // namespace isopool::test
