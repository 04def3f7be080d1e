// What a Broadcast stores, how the library reaches that, and how a task receives it.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/shared_value.hpp"
#include "isopool/detail/codec/signature.hpp"

namespace isopool {

template <class T>
class Broadcast;

namespace detail {

/// Text as a `const char*`, however it was given.
template <class Value>
using BroadcastGiven =
    std::conditional_t<std::is_same_v<std::decay_t<Value>, char*>, const char*, std::decay_t<Value>>;

/// The handle of a C string, string view or span has a copy of what that sees, which it may outlive.
template <class Value>
using BroadcastValue = OwnCopy<BroadcastGiven<Value>>;

struct BroadcastAccess {
  template <class T, class Value>
  static Broadcast<T> make(Value&& value) {
    return Broadcast<T>(
        std::make_shared<typename Broadcast<T>::State>(std::in_place, std::forward<Value>(value)));
  }
  template <class T>
  static SharedValue& shared(const Broadcast<T>& handle) noexcept {
    return handle.state_->shared;
  }
};

template <class T>
inline constexpr bool is_broadcast = is_instance_of<T, Broadcast>;

template <class Arg>
concept BroadcastArgument = is_broadcast<std::remove_cvref_t<Arg>>;

template <class Arg, class T>
struct StandsFor<Arg, Broadcast<T>> {
  using Argument = const T&;
  using Parameter = const T&;
};

template <class T>
struct Keeping<Broadcast<T>> {
  using Kept = Broadcast<T>;
  static constexpr bool is_view = false;
  static const T& pass(const Kept& kept) noexcept { return *kept; }
};

}  // namespace detail
}  // namespace isopool
