#include "isopool/detail/future/promise_trace.hpp"

#include <forward_list>
#include <utility>

#include "os/mutex.hpp"

namespace isopool::detail {

/// One that stands for several is owned by each of those, and so lives as long as any of them.
class UnsetPromises {
 public:
  UnsetPromises() = default;
  UnsetPromises(const UnsetPromises&) = delete;
  UnsetPromises& operator=(const UnsetPromises&) = delete;
  /// It takes over what the next one owns, so that a long chain does not recurse.
  ~UnsetPromises() {
    while (!owned_.empty()) {
      const std::shared_ptr<UnsetPromises> next = std::move(owned_.front());
      owned_.pop_front();
      if (next.use_count() != 1) continue;
      const os::LockGuard lock(next->mutex_);
      owned_.splice_after(owned_.before_begin(), next->owned_);
    }
  }

  void own(const std::shared_ptr<UnsetPromises>& merged) {
    const os::LockGuard lock(mutex_);
    owned_.push_front(merged);
  }

 private:
  os::Mutex mutex_;
  std::forward_list<std::shared_ptr<UnsetPromises>> owned_;
};

std::shared_ptr<UnsetPromises> make_unset_promise() { return std::make_shared<UnsetPromises>(); }

void PromiseTracer::add(const PromiseTrace& input) {
  std::shared_ptr<UnsetPromises> unset = input.lock();
  if (!unset || unset == found_) return;
  if (!found_) {
    found_ = std::move(unset);
    return;
  }
  if (!std::exchange(is_merged_, true)) {
    const std::shared_ptr<UnsetPromises> first = std::exchange(found_, make_unset_promise());
    first->own(found_);
  }
  unset->own(found_);
}

}  // namespace isopool::detail
