#pragma once

#include <sys/types.h>

#include <functional>
#include <unordered_set>

namespace isopool::detail {

/// The processes that dead workers have left. They become children of the fork server's main thread, a
/// generation at a time, and are killed there.
class Orphans {
 public:
  /// Kills those that have arrived since the last call. Only if there is any does it list the machine's
  /// processes.
  void kill_new(const std::function<bool(pid_t)>& is_worker);
  void note_reaped(pid_t pid) noexcept;

  /// Whether one that was killed has not been reaped.
  [[nodiscard]] bool any() const noexcept { return !dying_.empty() || !slow_.empty(); }
  /// The same, leaving out the slow ones.
  [[nodiscard]] bool any_awaited() const noexcept { return !dying_.empty(); }
  /// Takes those that are dying now for slow, and kills their descendants without waiting for them to arrive.
  void stop_waiting();

 private:
  std::unordered_set<pid_t> dying_;
  std::unordered_set<pid_t> slow_;
  pid_t last_reaped_ = 0;
};

}  // namespace isopool::detail
