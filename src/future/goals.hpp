#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <unordered_set>
#include <utility>

#include "isopool/detail/future/future_state.hpp"

namespace isopool::detail {

/// The jobs and futures that a wait is for, directly or through others. Few waits need to know, so they are
/// listed at the first question.
class Goals {
 public:
  /// Whether the wait ends only once all of them have.
  enum class Need : std::uint8_t {
    all,
    any,
    each_in_turn  // this wait ends with any, but its caller then waits for the others
  };

  /// `list` calls `add()` for what the wait is directly for.
  Goals(Need need, std::function<void(Goals&)> list) noexcept : need_(need), list_(std::move(list)) {}

  /// Adds the future after all that it waits for.
  void add(FutureCore& future);
  /// The caller keeps the job alive.
  void add(Job& job) { jobs_.push_back({nullptr, &job}); }

  /// Offers each job to `accept` until that returns true. The next call goes on from that job, and inputs
  /// come first, so working through a graph takes one pass.
  [[nodiscard]] bool any_job(const std::function<bool(Job&)>& accept);
  /// The same for the jobs that the waiting thread may run itself. A wait for any of them may run only the
  /// oldest. Beneath another, it could not return when the oldest ends, and that other may wait for just
  /// that.
  [[nodiscard]] bool any_subtask(const std::function<bool(Job&)>& accept);
  /// Whether the waiting thread cannot go on until every job has ended.
  [[nodiscard]] bool needs_every_job() const noexcept { return need_ != Need::any; }
  /// Says that the wait cannot end before that item of a map's batch has.
  void set_needed_item(const Job& batch, ItemIndex item) noexcept { needed_item_ = {&batch, item}; }
  [[nodiscard]] bool needs_item(const Job* job, ItemIndex item) const noexcept {
    return needed_item_ == std::pair(job, item);
  }
  /// Whether any of them waits for another future.
  [[nodiscard]] bool has_derived() { return fill(), !derived_.empty(); }
  [[nodiscard]] bool is_derived(const FutureCore* future) const { return derived_.contains(future); }

 private:
  struct Goal {
    [[nodiscard]] bool is_settled() const noexcept { return future && future->is_settled(); }

    CoreRef future;  // null for a map's batch
    Job* job;
  };

  void fill();

  Need need_;
  std::function<void(Goals&)> list_;  // empty once it has been called
  std::list<Goal> jobs_;
  std::pair<const Job*, ItemIndex> needed_item_{};
  std::unordered_set<const FutureCore*> derived_;
};

}  // namespace isopool::detail
