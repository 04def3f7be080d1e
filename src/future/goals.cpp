#include "future/goals.hpp"

#include <ranges>
#include <vector>

namespace isopool::detail {

void Goals::fill() {
  if (!list_) return;
  list_(*this);
  list_ = nullptr;
  if (need_ != Need::all)
    jobs_.sort(
        [](const Goal& a, const Goal& b) { return a.job->scheduling.order < b.job->scheduling.order; });
}

void Goals::add(FutureCore& future) {
  struct Visit {
    CoreRef future;
    bool has_inputs_listed = false;
  };
  for (std::vector<Visit> stack{{&future}}; !stack.empty();) {
    const CoreRef next = stack.back().future;
    const bool is_new = !std::exchange(stack.back().has_inputs_listed, true);
    if (next->is_settled() || (is_new && derived_.contains(next.get()))) {
      stack.pop_back();
    } else if (const std::vector<CoreRef> inputs = is_new ? next->inputs() : std::vector<CoreRef>();
               !inputs.empty()) {
      derived_.insert(next.get());
      for (const CoreRef& input : inputs | std::views::reverse) stack.push_back({input});
    } else {
      if (next->job() != nullptr) jobs_.push_back({next, next->job()});
      stack.pop_back();
    }
  }
}

bool Goals::any_job(const std::function<bool(Job&)>& accept) {
  fill();
  for (auto goal = jobs_.begin(); goal != jobs_.end();) {
    if (goal->is_settled()) {
      goal = jobs_.erase(goal);
    } else if (accept(*goal->job)) {
      if (need_ == Need::all) jobs_.splice(jobs_.end(), jobs_, jobs_.begin(), goal);
      return true;
    } else {
      ++goal;
    }
  }
  return false;
}

bool Goals::any_subtask(const std::function<bool(Job&)>& accept) {
  if (need_ == Need::all) return any_job(accept);
  fill();
  while (!jobs_.empty() && jobs_.front().is_settled()) jobs_.pop_front();
  return !jobs_.empty() && accept(*jobs_.front().job);
}

}  // namespace isopool::detail
