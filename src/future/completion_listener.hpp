#pragma once

#include <atomic>
#include <cstdint>

#include "isopool/detail/future/future_state.hpp"

namespace isopool::detail {

/// Hears when the futures that it has attached links to are done.
class CompletionListener {
 public:
  /// Called under the future's lock, so a listener that has detached is never touched again.
  virtual void notify(const WaiterLink& link, Status ending) noexcept = 0;

  [[nodiscard]] static std::uint64_t made() noexcept { return listeners_made.load(); }
  const std::uint64_t serial = ++listeners_made;

 protected:
  ~CompletionListener() = default;

 private:
  static constinit inline std::atomic<std::uint64_t> listeners_made = 0;
};

}  // namespace isopool::detail
