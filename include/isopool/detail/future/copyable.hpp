#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "isopool/detail/types/aggregate_members.hpp"

namespace isopool::detail {

template <class T, class... Seen>
consteval bool holds_move_only();

template <class... Seen, template <class...> class List, class... Parts>
consteval bool any_holds_move_only(const List<Parts...>* /*list*/) {
  return (detail::holds_move_only<std::remove_cv_t<std::remove_all_extents_t<Parts>>, Seen...>() || ...);
}

/// Looks through aggregates and standard types. Any other class is taken at its word. `Seen` are the types
/// around this one, which may hold itself.
template <class T, class... Seen>
consteval bool holds_move_only() {
  if constexpr (!std::is_class_v<T> || !Complete<T> || OneOf<T, Seen...>) {
    return false;
  } else if constexpr (!std::is_copy_constructible_v<T>) {
    return true;
  } else if constexpr (std::is_trivially_copy_constructible_v<T>) {
    return false;
  } else if constexpr (Container<T> || ContainerAdaptor<T> || is_instance_of<T, std::optional> ||
                       (Standard<T> && std::is_aggregate_v<T> && requires { typename T::value_type; })) {
    return detail::holds_move_only<std::remove_cv_t<typename T::value_type>, T, Seen...>();
  } else if constexpr (is_instance_of<T, std::pair> || is_instance_of<T, std::tuple> ||
                       is_instance_of<T, std::variant>) {
    return detail::any_holds_move_only<T, Seen...>(static_cast<const T*>(nullptr));
  } else if constexpr (std::is_aggregate_v<T>) {
    if constexpr (member_count<T>.obstacle == Obstacle::none) {
      return detail::any_holds_move_only<T, Seen...>(static_cast<const MemberTypes<T>*>(nullptr));
    } else {
      return false;
    }
  } else {
    return false;
  }
}

// A standard container claims to be copyable whatever it holds, so look inside.
template <class T>
struct IsCopyable : std::bool_constant<std::is_copy_constructible_v<T> && !holds_move_only<T>()> {};

template <class T>
concept ElementHolder = requires { typename T::value_type; } && !std::is_same_v<typename T::value_type, T>;

template <class T, class... Parts>
consteval bool is_copyable_with_parts() {
  if constexpr (!std::is_copy_constructible_v<T>) {
    return false;
  } else if constexpr (std::is_trivially_copy_constructible_v<T>) {
    return true;
  } else if constexpr (ElementHolder<T>) {
    return IsCopyable<std::remove_const_t<typename T::value_type>>::value;
  } else if constexpr (requires { std::tuple_size<T>::value; } || requires(T& one) { one.index(); }) {
    return (IsCopyable<std::remove_const_t<Parts>>::value && ...);
  } else {
    return !holds_move_only<T>();
  }
}

template <template <class...> class Template, class... Parts>
struct IsCopyable<Template<Parts...>>
    : std::bool_constant<is_copyable_with_parts<Template<Parts...>, Parts...>()> {};

template <template <class, std::size_t> class Array, class Element, std::size_t N>
struct IsCopyable<Array<Element, N>> : std::bool_constant<is_copyable_with_parts<Array<Element, N>>()> {};

template <class T>
concept Copyable = IsCopyable<T>::value;

}  // namespace isopool::detail
