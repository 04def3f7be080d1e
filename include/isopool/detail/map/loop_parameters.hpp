// The parameters with which a loop's task takes its elements, which say whether it may change them.
#pragma once

#include <cstddef>
#include <ranges>
#include <type_traits>
#include <utility>

#include "isopool/detail/map/input_cursor.hpp"

namespace isopool::detail {

struct RivalResult {};

/// Adds a call that beats the task's own, unless that binds some argument better.
template <class F, class... Params>
struct WithRivalCall : F {
  using F::operator();
  RivalResult operator()(Params...);
};

/// Whether a generic task binds that argument as `auto&` or `auto&&` would. Trying a const argument would
/// compile the task's body with it. Here the task is either not called, or given what it will really get.
template <class F, std::size_t Position, class... Args>
consteval bool binds_for_writing() {
  if constexpr (std::is_class_v<F> && !std::is_final_v<F>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      using Rival =
          WithRivalCall<F,
                        std::conditional_t<I == Position, const std::remove_reference_t<Args>&, Args&&>...>;
      return !std::is_invocable_r_v<RivalResult, Rival&, Args...>;
    }(std::index_sequence_for<Args...>());
  } else {
    return true;
  }
}

/// What a loop knows of an input's elements.
template <class Input>
struct ElementsOf {
  using Argument = typename InputCursor<Input>::Argument;
  using Reference = std::ranges::range_reference_t<Input>;
  using Value = std::remove_cvref_t<Argument>;

  static constexpr bool are_proxies = !std::is_same_v<std::remove_cvref_t<Reference>, Value>;
  /// They are objects of the caller's, which stay where they are as the iterator moves on.
  static constexpr bool are_writable =
      is_writable_reference<Reference> && !are_proxies && std::ranges::forward_range<Input>;
  /// A write to one might be meant for the caller.
  static constexpr bool seem_writable = is_writable_reference<Reference> || are_proxies;
  using ReadOnly = std::conditional_t<std::is_lvalue_reference_v<Argument>, const Value&, Value>;
};
template <BroadcastArgument Handle>
struct ElementsOf<Handle> {
  using Argument = typename StandsFor<Handle>::Argument;
  using Reference = Argument;
  using Value = std::remove_cvref_t<Argument>;

  static constexpr bool are_writable = false;
  static constexpr bool seem_writable = false;
  using ReadOnly = Argument;
};

/// What a generic task would be given if it could write to all that seems writable.
template <class Input, class Elements = ElementsOf<Input>>
using Offered = std::conditional_t<Elements::seem_writable || is_writable_span<typename Elements::Value>,
                                   typename Elements::Value&, typename Elements::ReadOnly>;

/// `Leading` lists the arguments that come before the elements. The list that this gives leaves those out.
template <class F, bool MayWrite, class Leading, class... Inputs>
struct LoopParameters;

template <class F, bool MayWrite, class... Leading, class... Inputs>
struct LoopParameters<F, MayWrite, TypeList<Leading...>, Inputs...> {
  template <std::size_t Position, class Input>
  static consteval bool writes() {
    if constexpr (!MayWrite) {
      return false;
    } else if constexpr (is_writable_span<typename ElementsOf<Input>::Value>) {
      return true;
    } else if constexpr (ElementsOf<Input>::seem_writable) {
      return binds_for_writing<F, Position, Offered<Inputs>...>();
    } else {
      return false;
    }
  }
  template <std::size_t... I>
  static auto list(std::index_sequence<I...>) -> TypeList<
      std::conditional_t<writes<I, Inputs>(), Offered<Inputs>, typename ElementsOf<Inputs>::ReadOnly>...>;

  using type = decltype(list(std::index_sequence_for<Inputs...>()));
};

template <class F, bool MayWrite, class... Leading, class... Inputs>
  requires(Signature<F>::Parameters::size == sizeof...(Leading) + sizeof...(Inputs))
struct LoopParameters<F, MayWrite, TypeList<Leading...>, Inputs...> {
  template <class First, class... Rest>
  static auto list(TypeList<First, Rest...>)
      -> std::conditional_t<sizeof...(Leading) == 0, TypeList<First, Rest...>, TypeList<Rest...>>;

  using type = decltype(list(typename Signature<F>::Parameters()));
};

}  // namespace isopool::detail
