// Blocks of one size, cut from slabs of one huge page each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "os/mutex.hpp"

namespace isopool::detail {

/// A slab goes back to the system when its last block does, and its empty parts before that, so that a few
/// blocks which stay pin little.
class Slabs {
  struct FreeBlock {
    FreeBlock* next;
  };

 public:
  static constexpr std::size_t slab_size = std::size_t{2} << 20;
  /// Blocks are aligned to this, and their size is a multiple of it.
  static constexpr std::size_t granule = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

  /// One thread's way to the slabs. It takes and returns the blocks of a whole run at once, so most calls
  /// touch only its own memory. Any thread may put back a block that another took.
  class Cache {
   public:
    /// `block_size` is the same in every call.
    [[nodiscard]] void* take(Slabs& slabs, std::size_t block_size) {
      if (void* const block = try_take(block_size)) return block;
      slabs.refill(*this, block_size);
      return try_take(block_size);
    }
    void put(Slabs& slabs, void* block) noexcept {
      if (try_put(block)) return;
      if (returned_ != nullptr) slabs.take_back(*this);
      first_returned_ = returned_ = new (block) FreeBlock{nullptr};
      returned_count_ = 1;
    }

    /// These two succeed only if the cache holds blocks already, and need not go to the slabs.
    [[nodiscard]] void* try_take(std::size_t block_size) noexcept {
      if (returned_ != nullptr) return --returned_count_, std::exchange(returned_, returned_->next);
      if (reused_ != nullptr) return std::exchange(reused_, reused_->next);
      if (fresh_ == fresh_end_) return nullptr;
      // The next blocks are likely to be in no cache.
      for (std::size_t line = 0; line < block_size; line += 64)
        __builtin_prefetch(fresh_ + 4 * block_size + line, 1);
      return std::exchange(fresh_, fresh_ + block_size);
    }
    [[nodiscard]] bool try_put(void* block) noexcept {
      const auto address = [](void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
      if ((address(block) ^ address(returned_)) >= run_size) return false;  // as it is when that is null
      returned_ = new (block) FreeBlock{returned_};
      ++returned_count_;
      return true;
    }

    /// Gives back all that it holds.
    void flush(Slabs& slabs, std::size_t block_size) noexcept;

   private:
    friend class Slabs;

    FreeBlock* returned_ = nullptr;  // all lie in one run
    FreeBlock* first_returned_ = nullptr;
    std::size_t returned_count_ = 0;
    FreeBlock* reused_ = nullptr;
    std::byte* fresh_ = nullptr;
    std::byte* fresh_end_ = nullptr;
  };

  /// A fork may catch another thread inside, so a child starts afresh. The blocks that it inherited stay
  /// valid, and never go back to their slabs. Holding the lock across forks could deadlock with a host's fork
  /// handler.
  void restart_in_child() noexcept;

  /// Counts the slabs. No other thread may take or put blocks meanwhile.
  [[nodiscard]] std::size_t count() const noexcept ISOPOOL_LOCKS_UNCHECKED { return count_; }

 private:
  struct Slab;
  static constexpr std::size_t runs_in_a_slab = 64;
  static constexpr std::size_t run_size = slab_size / runs_in_a_slab;

  /// Gives the cache all the free blocks of one run.
  void refill(Cache& cache, std::size_t block_size);
  /// Takes the blocks that were put into the cache.
  void take_back(Cache& cache) noexcept;
  Slab& make_slab() ISOPOOL_REQUIRES(mutex_);
  void link(Slab& slab) noexcept ISOPOOL_REQUIRES(mutex_);
  void unlink(Slab& slab) noexcept ISOPOOL_REQUIRES(mutex_);

  os::Mutex mutex_;
  Slab* with_room_ ISOPOOL_GUARDED_BY(mutex_) = nullptr;
  /// One empty slab stays, or a lone block would make and free one each time.
  Slab* spare_ ISOPOOL_GUARDED_BY(mutex_) = nullptr;
  std::size_t idle_runs_ ISOPOOL_GUARDED_BY(mutex_) = 0;  // of the slabs with room
  std::size_t count_ ISOPOOL_GUARDED_BY(mutex_) = 0;
};

}  // namespace isopool::detail
