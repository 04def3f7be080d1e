#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <optional>
#include "future/completion_listener.hpp"
#include "future/event_count.hpp"
#include "future/goals.hpp"
#include "isopool/detail/future/completions.hpp"
#include "isopool/wait.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// One thread's wait for many futures. It is attached to each from construction until it gives that one
/// up, and each tells it once of its completion.
class Waiter final : CompletionListener {
 public:
  Waiter(std::vector<CoreRef> futures, ReturnWhen wake_when);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  /// Returns whether `wake_when` holds for the futures that were not popped.
  bool wait(Deadline deadline);
  /// Gives up the next completed future. There must be one.
  [[nodiscard]] CoreRef pop() noexcept;
  /// Gives up all the rest, in their first order.
  [[nodiscard]] std::vector<CoreRef> release() noexcept;

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t unpopped() const noexcept { return size_ - popped_; }

 private:
  void notify(const WaiterLink& link, Status ending) noexcept override;
  [[nodiscard]] bool is_satisfied() const noexcept ISOPOOL_REQUIRES(mutex_);
  [[nodiscard]] std::shared_ptr<Backend> awaited_pool() noexcept;
  void list_goals(Goals& goals) const;
  void detach_all() noexcept;

  std::vector<CoreRef> futures_;  // null where given up, or a duplicate
  std::vector<WaiterLink> links_;
  ReturnWhen wake_when_;
  std::size_t first_unsettled_ = 0;
  std::optional<Goals> goals_;  // from the first wait that may sleep

  os::Mutex mutex_;
  std::vector<std::size_t> completed_ ISOPOOL_GUARDED_BY(mutex_);  // has room for all
  bool saw_failure_ ISOPOOL_GUARDED_BY(mutex_) = false;
  std::size_t size_;  // these two are written under the lock, by the waiting thread
  std::size_t popped_ = 0;
  EventCount satisfied_;
};

}  // namespace isopool::detail
