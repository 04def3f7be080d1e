#pragma once

#include <boost/intrusive/list.hpp>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "future/job_extras.hpp"

namespace isopool::detail {

using JobList = boost::intrusive::list<Job, boost::intrusive::constant_time_size<false>>;

/// Consecutive items of one job: what a worker takes at once.
struct Slice {
  [[nodiscard]] ItemIndex end() const noexcept { return first + count; }
  /// Returns what is left after its first items.
  [[nodiscard]] Slice after(ItemIndex items) const noexcept { return {job, first + items, count - items}; }
  /// Marks a slice that a worker took and did not run. A single job's `running()` or `cancel()` may have seen
  /// it taken, so it counts as begun.
  [[nodiscard]] Slice as_taken() const noexcept {
    return {job, first, count, attempt, has_begun || !is_batch(*job), refusals};
  }

  Job* job = nullptr;
  ItemIndex first = 0;
  ItemIndex count = 0;
  int attempt = 0;  // retries used so far
  /// A worker has taken this one item before, so it is too late to cancel it.
  bool has_begun = false;
  std::uint16_t refusals = 0;  // times that a sandboxed worker was to run its first item next, and did not
};

/// Slices start in this order: by priority, then by submission, then by item. Making one needs the pool's
/// lock.
struct StartOrder {
  StartOrder() = default;
  StartOrder(const Job& job, ItemIndex slice_end) noexcept
      : negated_priority(-std::int64_t{terms_of(job).priority}),
        submission(job.scheduling.order),
        end(slice_end) {}
  explicit StartOrder(const Slice& slice) noexcept : StartOrder(*slice.job, slice.end()) {}
  friend std::strong_ordering operator<=>(const StartOrder&, const StartOrder&) = default;

  std::int64_t negated_priority = 0;
  std::uint64_t submission = 0;
  ItemIndex end = 0;  // unlike its first item, this stays as a slice is handed out
};

/// The items that no worker has been given, by priority and then by submission. A job that arrives in that
/// order with the default priority joins a list, which costs no allocation. All else goes into a tree.
class Backlog {
 public:
  [[nodiscard]] std::size_t items() const noexcept { return items_; }

  /// Adds a job that has the default priority, and is newer than all others here.
  void push(Job& job) noexcept {
    list_.push_back(job);
    items_ += job.size;
  }
  /// Adds any job. False if there is no memory for that.
  [[nodiscard]] bool insert(Job& job) noexcept;
  /// The same for items that were handed out.
  [[nodiscard]] bool give_back(const Slice& slice) noexcept;

  /// Slices are cut this late so that their size follows what is known of the items' cost by then.
  [[nodiscard]] Slice peek(int workers) const noexcept;
  /// Removes what `peek` gave, or its first items.
  void pop(const Slice& slice) noexcept;

  /// Whether some items of that job are here. It must be enqueued in this backlog's lane.
  [[nodiscard]] bool has_some_of(const Job& job) const noexcept;
  /// Removes the next slice of such a job, out of its turn.
  [[nodiscard]] Slice pop_from(Job& job, int workers) noexcept;

  /// Null unless that single job is in the tree.
  [[nodiscard]] const Slice* find(const Job& job) const noexcept;

  /// Removes some items of that job. Returns nothing once there are none.
  [[nodiscard]] std::optional<Slice> remove_some_of(Job& job, bool begun_too) noexcept;
  /// The same for any job.
  [[nodiscard]] std::optional<Slice> remove_some(bool begun_too) noexcept;

 private:
  using Tree = std::map<StartOrder, Slice>;

  [[nodiscard]] bool is_tree_next() const noexcept;
  [[nodiscard]] Slice cut(Slice slice, int workers) const noexcept;
  /// The entry is the tree's end for a slice of the list.
  void pop(const Slice& slice, Tree::iterator entry) noexcept;
  [[nodiscard]] Slice remove(Tree::iterator entry) noexcept;
  [[nodiscard]] Slice remove_from_list(Job& job) noexcept;

  Tree tree_;
  JobList list_;  // each has items that were never handed out
  std::size_t items_ = 0;
};

}  // namespace isopool::detail
