#pragma once

#include <map>
#include <memory>
#include <unordered_set>

#include "core/backlog.hpp"
#include "isopool/detail/task_entry.hpp"
#include "mpi/letter.hpp"
#include "mpi/protocol.hpp"

namespace isopool::detail::mpi {

/// Writes a pool's orders for one rank, and remembers which tasks and arrays that rank has been sent.
class OrderBook {
 public:
  explicit OrderBook(PoolId pool) : letter_{pool, Letter::Purpose::first_orders} {}

  void add(const Order& order) { letter_.put(order); }
  /// The initializer may be null.
  void add_open(order::Open open, const TaskEntry* initializer, const Payload& payload);
  void add_run(SliceId id, const Slice& slice);
  /// Has the rank free its copies of the arrays that nobody here holds any more.
  void add_forgetting();

  /// About how many bytes `add_run` would send.
  [[nodiscard]] std::size_t weigh(const Slice& slice) const;

  [[nodiscard]] bool empty() const noexcept { return letter_.text.empty(); }
  [[nodiscard]] Letter take() { return std::exchange(letter_, {letter_.pool, Letter::Purpose::orders}); }

 private:
  TaskId introduce(const TaskEntry* task);
  void introduce(const std::shared_ptr<Extent>& array);

  Letter letter_;
  std::unordered_set<const TaskEntry*> tasks_;
  std::map<std::weak_ptr<Extent>, ArrayId, std::owner_less<>> arrays_;
  ArrayId next_array_ = 0;
};

}  // namespace isopool::detail::mpi
