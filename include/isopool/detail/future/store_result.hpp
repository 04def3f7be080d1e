// Calls a function or constructor of the user's in this process, and passes on what that makes.
#pragma once

// As in std::invoke, the conversion of a user's argument must give no warning that points here.
#pragma GCC system_header

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/types/off_stack.hpp"

namespace isopool::detail {

/// The object that std::invoke would call the member on.
template <class Member, class Class, class Object>
decltype(auto) object_for(Member Class::* /*member*/, Object&& object) {
  using Plain = std::remove_cvref_t<Object>;
  if constexpr (std::is_same_v<Class, Plain> || std::is_base_of_v<Class, Plain>) {
    return std::forward<Object>(object);
  } else if constexpr (std::is_same_v<std::unwrap_reference_t<Plain>, Plain>) {
    return *std::forward<Object>(object);
  } else {
    return object.get();
  }
}

template <class Member, class Object, class... Args>
void store_member_result(auto& slot, Member member, Object&& object, Args&&... args) {
  slot.emplace(
      (detail::object_for(member, std::forward<Object>(object)).*member)(std::forward<Args>(args)...));
}

/// The slot is an optional, or like one. A returned reference may be to a temporary that an argument was
/// converted to. That would not outlive std::invoke, so such a call is made in the expression that copies.
template <class T, class F, class... Args>
void store_result(auto& slot, F&& function, Args&&... args) {
  constexpr bool returns_value = !std::is_reference_v<std::invoke_result_t<F, Args...>>;
  if constexpr (std::is_void_v<T>) {
    std::invoke(std::forward<F>(function), std::forward<Args>(args)...);
    slot.emplace();
  } else if constexpr (returns_value && Large<T>) {
    slot.emplace(*OffStack<T>(
        [&]() -> T { return std::invoke(std::forward<F>(function), std::forward<Args>(args)...); }));
  } else if constexpr (returns_value && std::is_move_constructible_v<T>) {
    // The cast lets a const value be moved.
    slot.emplace(static_cast<T>(std::invoke(std::forward<F>(function), std::forward<Args>(args)...)));
  } else if constexpr (returns_value || std::is_member_object_pointer_v<std::decay_t<F>>) {
    slot.emplace(std::invoke(std::forward<F>(function), std::forward<Args>(args)...));
  } else if constexpr (std::is_member_function_pointer_v<std::decay_t<F>>) {
    detail::store_member_result(slot, function, std::forward<Args>(args)...);
  } else {
    slot.emplace(std::forward<F>(function)(std::forward<Args>(args)...));
  }
}

/// Calls `use` with a new T, while the temporaries that its constructor was given are still alive.
template <class T, class Use, class... Args>
void pass_new(const Use& use, Args&&... args) {
  use(std::unique_ptr<T>(new T(std::forward<Args>(args)...)).get());
}

}  // namespace isopool::detail
