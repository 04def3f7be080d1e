#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/broadcast_access.hpp"
#include "isopool/detail/codec/shared_value.hpp"
#include "isopool/detail/codec/signature.hpp"

namespace isopool {

/// A Broadcast is a cheap, copyable handle on an immutable value, which a task gets as a `const T&`. Any
/// thread may use a handle, and no handle is ever empty.
///
/// A process pool serializes the value once, and each worker process deserializes it at most once. A worker
/// destroys its copy after the last handle and task have gone. A thread pool copies nothing.
template <class T>
class Broadcast {
 public:
  Broadcast(const Broadcast&) noexcept = default;
  Broadcast& operator=(const Broadcast&) noexcept = default;
  ~Broadcast() = default;

  /// These give access to the value.
  [[nodiscard]] const T& operator*() const noexcept { return state_->value; }
  [[nodiscard]] const T* operator->() const noexcept { return std::addressof(state_->value); }

 private:
  friend struct detail::BroadcastAccess;

  struct State {
    template <class Value>
    State(std::in_place_t /*tag*/, Value&& given) : value(std::forward<Value>(given)) {}
    const T value;
    detail::SharedValue shared;
  };

  explicit Broadcast(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Copies or moves the value into a Broadcast, to be passed to `submit` or in any position of `map`. It
/// stores a C string or `string_view` as a string, and a `span` as a vector.
template <class Value>
  requires std::is_constructible_v<std::decay_t<Value>, Value>
[[nodiscard]] Broadcast<detail::BroadcastValue<Value>> broadcast(Value&& value) {
  using Given = detail::BroadcastGiven<Value>;
  using Kept = detail::BroadcastValue<Value>;
  static_assert(!std::is_array_v<std::remove_reference_t<Value>> || std::is_same_v<Given, const char*>,
                "isopool: a broadcast of a C array would keep only a pointer; pass a std::span of it");
  if constexpr (std::is_same_v<Kept, Given>) {
    return detail::BroadcastAccess::make<Kept>(std::forward<Value>(value));
  } else {
    return detail::BroadcastAccess::make<Kept>(detail::own_copy(static_cast<Given>(value)));
  }
}

}  // namespace isopool
