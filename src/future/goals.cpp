#include "future/goals.hpp"

#include <ranges>
#include <vector>

namespace isopool::detail {

void Goals::fill() {
  if (!list_) return;
  list_(*this);
  list_ = nullptr;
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
  for (std::size_t left = jobs_.size(); left != 0; --left) {
    const Goal& goal = jobs_.front();
    if (goal.future && goal.future->is_settled()) {
      jobs_.pop_front();
    } else if (accept(*goal.job)) {
      return true;
    } else {
      jobs_.splice(jobs_.end(), jobs_, jobs_.begin());
    }
  }
  return false;
}

}  // namespace isopool::detail
