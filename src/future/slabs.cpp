#include "future/slabs.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "os/fork.hpp"
#include "os/shared_memory.hpp"

namespace isopool::detail {
namespace {

/// Not operator new: that runs under the lock a new-handler that may free futures, and keeps the padding,
/// which counts against a worker's memory limit.
void* map_aligned_to_its_size(std::size_t size) {
  void* const mapped = ::mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(mapped) % size;
  std::byte* const aligned = static_cast<std::byte*>(mapped) + padding;
  if (padding != 0) ::munmap(mapped, padding);
  ::munmap(aligned + size, size - padding);
  return aligned;
}

}  // namespace

/// It heads its own memory, which is aligned to its size, so a block's address leads to it. Blocks lie in
/// runs, and the lowest run with room is filled first.
struct alignas(64) Slabs::Slab {
  struct Run {
    FreeBlock* freed = nullptr;
    std::size_t live = 0;      // blocks that are in use or in a cache
    std::size_t capacity = 0;  // zero while it is empty
  };
  using RunSet = std::uint64_t;

  static Slab& of(void* block) noexcept {
    return *reinterpret_cast<Slab*>(reinterpret_cast<std::uintptr_t>(block) & ~(slab_size - 1));
  }
  static std::size_t begin_of(std::size_t run) noexcept { return std::max(run * run_size, sizeof(Slab)); }

  [[nodiscard]] std::byte* memory() noexcept { return reinterpret_cast<std::byte*>(this); }
  [[nodiscard]] bool is_full() const noexcept { return full == ~RunSet{0}; }

  void refill(Cache& cache, std::size_t block_size, std::size_t& idle_runs) noexcept {
    const auto index = static_cast<std::size_t>(std::countr_one(full));
    const RunSet bit = RunSet{1} << index;
    Run& run = runs[index];
    if (run.capacity == 0) {
      run.capacity = ((index + 1) * run_size - begin_of(index)) / block_size;
      cache.fresh_ = memory() + begin_of(index);
      cache.fresh_end_ = cache.fresh_ + run.capacity * block_size;
    }
    cache.reused_ = std::exchange(run.freed, nullptr);
    live += run.capacity - run.live;
    run.live = run.capacity;
    if ((idle & bit) != 0) --idle_runs;
    idle &= ~bit;
    full |= bit;
  }

  void take_back(FreeBlock* newest, FreeBlock* oldest, std::size_t count, std::size_t& idle_runs) noexcept {
    const std::size_t index = reinterpret_cast<std::uintptr_t>(newest) % slab_size / run_size;
    Run& run = runs[index];
    live -= count;
    full &= ~(RunSet{1} << index);
    oldest->next = std::exchange(run.freed, newest);
    run.live -= count;
    if (run.live != 0) return;
    run = {};
    idle |= RunSet{1} << index;
    ++idle_runs;
  }

  void free_idle_runs() noexcept {
    if (idle != 0) ::madvise(this, slab_size, MADV_NOHUGEPAGE);  // or the kernel would fill the holes again
    const std::size_t page = os::page_size();
    for (; idle != 0; idle &= idle + (idle & -idle)) {
      const auto first = static_cast<std::size_t>(std::countr_zero(idle));
      const std::size_t begin = (begin_of(first) + page - 1) / page * page;
      const std::size_t end =
          (first + static_cast<std::size_t>(std::countr_one(idle >> first))) * run_size / page * page;
      if (begin < end) ::madvise(memory() + begin, end - begin, MADV_DONTNEED);
    }
  }

  std::uint32_t epoch = os::process_epoch();
  std::size_t live = 0;
  RunSet full = 0;
  RunSet idle = 0;  // empty, and still in memory
  Slab* previous = nullptr;
  Slab* next = nullptr;
  std::array<Run, runs_in_a_slab> runs;
};

void Slabs::Cache::flush(Slabs& slabs, std::size_t block_size) noexcept {
  while (reused_ != nullptr) put(slabs, std::exchange(reused_, reused_->next));
  for (; fresh_ != fresh_end_; fresh_ += block_size) put(slabs, fresh_);
  if (returned_ != nullptr) slabs.take_back(*this);
}

[[gnu::noinline]] void Slabs::refill(Cache& cache, std::size_t block_size) {
  const os::LockGuard lock(mutex_);
  if (with_room_ == nullptr) link(spare_ != nullptr ? *std::exchange(spare_, nullptr) : make_slab());
  Slab& slab = *with_room_;
  slab.refill(cache, block_size, idle_runs_);
  if (slab.is_full()) unlink(slab);
}

[[gnu::noinline]] void Slabs::take_back(Cache& cache) noexcept {
  FreeBlock* const newest = std::exchange(cache.returned_, nullptr);
  const std::size_t count = std::exchange(cache.returned_count_, 0);
  Slab& slab = Slab::of(newest);
  const os::LockGuard lock(mutex_);
  if (slab.epoch != os::process_epoch()) return;
  if (slab.is_full()) link(slab);
  slab.take_back(newest, cache.first_returned_, count, idle_runs_);
  if (slab.live == 0) {
    unlink(slab);
    idle_runs_ -= static_cast<std::size_t>(std::popcount(std::exchange(slab.idle, 0)));
    if (Slab* const unneeded = std::exchange(spare_, &slab)) {
      ::munmap(unneeded, slab_size);
      --count_;
    }
  } else if (idle_runs_ > 2 * runs_in_a_slab) {  // blocks that go in the order that they came never get here
    for (Slab* sparse = with_room_; sparse != nullptr; sparse = sparse->next) sparse->free_idle_runs();
    idle_runs_ = 0;
  }
}

void Slabs::restart_in_child() noexcept { std::construct_at(this); }

Slabs::Slab& Slabs::make_slab() {
  void* const memory = map_aligned_to_its_size(slab_size);
  // A program with few blocks touches only a few small pages of the first.
  ::madvise(memory, slab_size, count_++ == 0 ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return *new (memory) Slab;
}

void Slabs::link(Slab& slab) noexcept {
  slab.previous = nullptr;
  slab.next = std::exchange(with_room_, &slab);
  if (slab.next != nullptr) slab.next->previous = &slab;
}

void Slabs::unlink(Slab& slab) noexcept {
  (slab.previous != nullptr ? slab.previous->next : with_room_) = slab.next;
  if (slab.next != nullptr) slab.next->previous = slab.previous;
}

}  // namespace isopool::detail
