// The calls that a pool's tasks have made to host functions, and that have not returned.
//
// An item with such a call is not settled. Its ending is held back here, and is the only thing that waits:
// its worker goes on, or is killed and replaced, as usual.
#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "future/watched_pool.hpp"
#include "schedule/host_callable.hpp"

namespace isopool::detail {

class HostQueues {
 public:
  /// A paced post waits while a function has so much unhandled, and until half of that is left.
  static constexpr std::size_t most_calls = 4096;
  static constexpr std::size_t most_bytes = std::size_t{4} << 20;

  /// Calls that have left their queue. It owns them, and must be destroyed without the pool's lock.
  struct Batch : boost::intrusive::list<HostCall> {
    Batch() = default;
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() { clear_and_dispose(std::default_delete<HostCall>()); }
  };
  using WaitingCalls = boost::intrusive::list<
      HostCall,
      boost::intrusive::member_hook<HostCall, decltype(HostCall::among_waiting), &HostCall::among_waiting>,
      boost::intrusive::constant_time_size<false>>;

  explicit HostQueues(Scheduler& scheduler) noexcept : scheduler_(scheduler) {}

  /// Takes over a new call, unless this throws std::bad_alloc.
  void add(HostCallable& function, HostCall& call) ISOPOOL_LOCKED;

  /// For a call that the pool of an MPI rank only passes on: its worker waits from the first until the
  /// second.
  void note_arrival(HostCall& call) noexcept ISOPOOL_LOCKED;
  void answer(HostCall& call) noexcept ISOPOOL_LOCKED;

  // For the Scheduler and its StallRelief.

  /// Returns false if none of those items has a call. Otherwise it settles each once that has none.
  [[nodiscard]] bool try_hold_back(const Slice& slice, Status ending,
                                   const std::exception_ptr& error) noexcept ISOPOOL_LOCKED;
  /// Whether that is a single job, whose ending is being held back.
  [[nodiscard]] bool has_ended(const Job& job) const noexcept ISOPOOL_LOCKED;
  /// Returns the calls whose workers wait for them.
  [[nodiscard]] const WaitingCalls& waiting() const noexcept ISOPOOL_LOCKED { return waiting_; }
  /// As in WatchedPool.
  bool refuse_calls(std::uint64_t function, const WatchedPool::CallFilter& filter,
                    bool only_ask) noexcept ISOPOOL_UNLOCKED;

  // For the threads that run calls. A function's turn goes: ready, claimed, then taken and closed in batches.

  /// The pool has come first in the function's line. Returns false if it has no calls left.
  [[nodiscard]] bool begin_turn(const HostCallable& function) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool has_ready() const noexcept ISOPOOL_LOCKED { return !ready_.empty(); }
  /// Returns a function that has calls to run, and no thread yet. It is null if there is none.
  [[nodiscard]] std::shared_ptr<HostCallable> claim() noexcept ISOPOOL_LOCKED;
  /// Takes the next call, or some posts of one item. It may find none.
  void take(const HostCallable& function, Batch& batch) noexcept ISOPOOL_LOCKED;
  /// The calls have run or been refused. Answers them, and settles what they have held back.
  void close(Batch& batch) noexcept ISOPOOL_LOCKED;
  /// Returns whether to take another batch. If not, the caller must `pass_turn()`.
  [[nodiscard]] bool keep_turn(HostCallable& function) noexcept ISOPOOL_LOCKED;

 private:
  struct Queue : boost::intrusive::list_base_hook<> {
    std::shared_ptr<HostCallable> function;
    Batch calls;
    std::size_t bytes = 0;  // of those
    Batch overflow;         // paced posts that wait for room
  };
  struct Ending {
    Slice slice;
    Status status;
    std::exception_ptr error;
  };
  struct OpenItem {
    std::size_t calls = 0;
    std::optional<Ending> ending;
  };
  /// A group settles whole, so all its items count as its first.
  using ItemKey = std::pair<const Job*, ItemIndex>;

  [[nodiscard]] static ItemKey key_of(const Slice& slice) noexcept {
    return {slice.job, is_group(*slice.job) ? 0 : slice.first};
  }
  [[nodiscard]] Queue& queue_for(HostCallable& function) ISOPOOL_LOCKED;
  void admit(Queue& queue, HostCall& call) noexcept ISOPOOL_LOCKED;
  void close_item(ItemKey key, std::size_t calls) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  /// By the function's name. A queue exists while this pool stands in that function's line.
  std::unordered_map<std::uint64_t, Queue> queues_ ISOPOOL_GUARDED_BY(pool_lock);
  boost::intrusive::list<Queue> ready_ ISOPOOL_GUARDED_BY(pool_lock);
  std::map<ItemKey, OpenItem> items_ ISOPOOL_GUARDED_BY(pool_lock);
  WaitingCalls waiting_ ISOPOOL_GUARDED_BY(pool_lock);
};

}  // namespace isopool::detail
