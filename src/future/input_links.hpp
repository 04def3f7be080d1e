#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "isopool/detail/future/future_state.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// The callbacks by which a future hears of its inputs. Each keeps its input alive until it runs. They can be
/// taken back, so that a future which ends early leaves nothing behind on an input that is slow.
class InputLinks {
 public:
  /// Hears how one input has ended.
  using Listener = std::function<void(Status ending, std::exception_ptr error, CallbackQueue& to_run)>;

  /// Sets up the Origin of `output`, and does all that can throw. Each callback keeps `owner` alive,
  /// which must keep `output` alive. So `attach()` or `cut()` must follow.
  static std::shared_ptr<InputLinks> create(FutureCore& output, std::span<FutureCore* const> inputs,
                                            Listener listener, const std::shared_ptr<void>& owner);

  /// Adds the callbacks, as `add_urgent_callback` does, unless they have been cut. Runs those that are due.
  void attach(bool keeps_order) noexcept;
  /// Destroys the callbacks whose inputs are not done.
  void cut() noexcept;
  /// Returns the inputs that have not been heard of.
  [[nodiscard]] std::vector<CoreRef> list();

 private:
  struct Link {
    FutureCore* input;  // null once its callback runs
    Callback* callback;
  };

  void note_heard(std::size_t index) noexcept;

  Listener listener_;
  os::Mutex mutex_;  // comes before the lock of an input
  std::vector<Link> links_ ISOPOOL_GUARDED_BY(mutex_);
  std::size_t unheard_ ISOPOOL_GUARDED_BY(mutex_) = 0;
  CallbackQueue unattached_ ISOPOOL_GUARDED_BY(mutex_);
};

}  // namespace isopool::detail
