#pragma once

#include <utility>

namespace isopool::detail {

/// Holds back the destruction of static objects at exit, from `begin()` to `end()`.
///
/// A global pool finishes its work in its destructor. By then the static objects that Boost.Serialization
/// loads results with are gone, since they were constructed after the pool. So a job that needs them is
/// waited for first. No other is: a global's destructor may be what tells it to stop.
class ExitDelay {
 public:
  /// Whether the pool at this address is destroyed at exit. If so, makes the main thread heed delays.
  [[nodiscard]] static bool watch_if_static(const void* pool);
  /// Whether such a pool may be ending because of exit(). Only the main thread can tell that it is not.
  [[nodiscard]] static bool may_be_exiting() noexcept;

  ExitDelay() = default;
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
  ~ExitDelay() { end(); }

  void begin() noexcept;
  void end() noexcept {
    if (std::exchange(is_active_, false)) count_down();
  }

 private:
  static void count_down() noexcept;

  bool is_active_ = false;
};

}  // namespace isopool::detail
