#include "future/slabs.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

namespace isopool::detail {
namespace {

class TaskSlabs : public testing::Test {
 protected:
  static constexpr std::size_t block_size = 26 * Slabs::granule;
  static constexpr std::size_t blocks_in_a_slab = Slabs::slab_size / block_size;

  struct Block {
    std::span<std::uint64_t> words;
    std::uint64_t mark;
  };

  void TearDown() override {
    while (!live.empty()) put(live.size() - 1);
    EXPECT_EQ(slab_count(), 1U);
  }

  std::size_t slab_count() {
    cache.flush(slabs, block_size);
    return slabs.count();
  }

  void take(std::size_t count = 1) {
    while (count-- != 0) {
      const std::span words(static_cast<std::uint64_t*>(cache.take(slabs, block_size)), block_size / 8);
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(words.data()) % Slabs::granule, 0U);
      std::ranges::fill(words, ++marks_);
      live.push_back({words, marks_});
    }
  }

  void put(std::size_t index) {
    const Block block = std::exchange(live[index], live.back());
    live.pop_back();
    ASSERT_EQ(std::ranges::count(block.words, block.mark), std::ssize(block.words));
    cache.put(slabs, block.words.data());
  }

  static constinit inline Slabs slabs;  // static, since its spare slab is never freed
  Slabs::Cache cache;
  std::vector<Block> live;

 private:
  std::uint64_t marks_ = 0;
};

TEST_F(TaskSlabs, BlocksKeepTheirContentsInAnyOrderOfUse) {
  std::mt19937 random(20);
  for (int round = 0; round != 12; ++round) {
    take(random() % (3 * blocks_in_a_slab));
    for (std::size_t count = random() % (live.size() + 1); count != 0; --count) put(random() % live.size());
  }
}

TEST_F(TaskSlabs, HolesAreFilledBeforeASlabIsAdded) {
  take(4 * blocks_in_a_slab);
  const std::size_t at_peak = slab_count();
  EXPECT_LE(at_peak, 5U);
  for (std::size_t i = 0; i != 2 * blocks_in_a_slab; ++i) put(i);
  take(2 * blocks_in_a_slab);
  EXPECT_EQ(slab_count(), at_peak);
}

TEST_F(TaskSlabs, EmptySlabsAreFreedButForOne) {
  take(4 * blocks_in_a_slab);
  while (live.size() != 1) put(live.size() - 1);
  EXPECT_EQ(slab_count(), 2U);
}

TEST_F(TaskSlabs, AFewBlocksThatStayPinLittleMemory) {
  constexpr std::size_t many = 16;
  take(many * blocks_in_a_slab);
  for (std::size_t i = live.size(); i-- != 0;) {
    if (i % blocks_in_a_slab != 100) put(i);
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t resident = 0;
  for (const Block& block : live) {
    std::vector<unsigned char> pages(Slabs::slab_size / page);
    const std::uintptr_t slab =
        reinterpret_cast<std::uintptr_t>(block.words.data()) & ~(Slabs::slab_size - 1);
    ASSERT_EQ(mincore(reinterpret_cast<void*>(slab), Slabs::slab_size, pages.data()), 0);
    resident += page * static_cast<std::size_t>(std::ranges::count(pages, 1));
  }
  EXPECT_LT(resident, many * Slabs::slab_size / 4);
  take(many * blocks_in_a_slab / 2);  // the freed pages serve again
}

TEST_F(TaskSlabs, ThreadsNeverShareABlock) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int mark = 0; mark != 4; ++mark) {
    threads.emplace_back([mark] {
      std::vector<int*> blocks(blocks_in_a_slab);
      Slabs::Cache own;
      for (int round = 0; round != 8; ++round) {
        for (int*& block : blocks) block = new (own.take(slabs, block_size)) int(mark);
        EXPECT_TRUE(std::ranges::all_of(blocks, [mark](const int* block) { return *block == mark; }));
        for (int* block : blocks) own.put(slabs, block);
      }
      own.flush(slabs, block_size);
    });
  }
}

TEST_F(TaskSlabs, ChildForkedWhileAThreadIsInsideTakesAndPutsBlocks) {
  take();
  void* const inherited = live.front().words.data();
  const std::jthread churn([](const std::stop_token& stop) {
    for (Slabs::Cache own; !stop.stop_requested(); own.flush(slabs, block_size))
      own.put(slabs, own.take(slabs, block_size));
  });
  cache.flush(slabs, block_size);
  for (int round = 0; round != 50; ++round) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      slabs.restart_in_child();
      cache.put(slabs, inherited);
      cache.flush(slabs, block_size);
      _exit(cache.take(slabs, block_size) != inherited && slabs.count() == 1 ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace isopool::detail
