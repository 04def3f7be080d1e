#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <vector>

#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/future.hpp"

namespace isopool {

enum class ReturnWhen : std::uint8_t;

namespace detail {

class Waiter;

template <class Range>
concept FutureRange =
    std::ranges::input_range<Range> && is_instance_of<std::ranges::range_value_t<Range>, Future>;

template <FutureRange Range>
using ValueOfFutures = typename std::ranges::range_value_t<Range>::value_type;

template <FutureRange Range>
std::vector<CoreRef> cores_of(Range& futures) {
  std::vector<CoreRef> cores;
  if constexpr (std::ranges::sized_range<Range>) cores.reserve(std::ranges::size(futures));
  for (const auto& future : futures) cores.emplace_back(&FutureAccess::state(future));
  return cores;
}

template <class T>
Future<T> future_of(CoreRef core) noexcept {
  return FutureAccess::adopt(static_cast<FutureState<T>*>(core.detach()));
}

/// Hands out futures in the order in which they complete, each once.
class Completions {
 public:
  Completions(std::vector<CoreRef> futures, Timeout timeout);
  Completions(Completions&&) noexcept;
  Completions& operator=(Completions&&) noexcept;
  ~Completions();

  [[nodiscard]] bool empty() const noexcept;
  /// Waits for the next one, or throws TimeoutError.
  [[nodiscard]] CoreRef pop();

 private:
  std::unique_ptr<Waiter> waiter_;
  Deadline deadline_;
};

/// The same for a set that grows. Any thread may use it.
class GrowingCompletions {
 public:
  GrowingCompletions();
  ~GrowingCompletions();

  void add(FutureCore& future);
  [[nodiscard]] std::size_t size() const noexcept;
  /// Waits for the next one, or throws TimeoutError. Returns null if there is none.
  [[nodiscard]] CoreRef pop(Timeout timeout);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Waits as `wait` does, and returns the futures without their duplicates.
std::vector<CoreRef> wait_for(std::vector<CoreRef> futures, ReturnWhen when, Timeout timeout);

}  // namespace detail
}  // namespace isopool
