// The parameters of a task, and how an argument is kept for each until the task runs.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "isopool/detail/codec/actor_self.hpp"
#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/types/off_stack.hpp"
#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/detail/types/type_list.hpp"

namespace isopool::detail {

template <class F>
struct Signature {};

template <class R, class... Params, bool NoExcept>
struct Signature<R (*)(Params...) noexcept(NoExcept)> {
  using Parameters = TypeList<Params...>;
  using Pointer = R (*)(Params...);
};
template <class R, class Class, class... Params, bool NoExcept>
auto parameters_of_call(R (Class::*)(Params...) noexcept(NoExcept)) -> TypeList<Params...>;
template <class R, class Class, class... Params, bool NoExcept>
auto parameters_of_call(R (Class::*)(Params...) const noexcept(NoExcept)) -> TypeList<Params...>;

template <class F>
  requires requires { detail::parameters_of_call(&F::operator()); }
struct Signature<F> {
  using Parameters = decltype(detail::parameters_of_call(&F::operator()));
};

template <class Arg>
using Deduced = std::conditional_t<std::is_same_v<std::decay_t<Arg>, char*> &&
                                       std::is_array_v<std::remove_reference_t<Arg>>,
                                   const char*, std::decay_t<Arg>>;

/// What the task gets for an argument, and the parameter that a generic task takes it as.
template <class Arg, class Plain = std::remove_cvref_t<Arg>>
struct StandsFor {
  using Argument = Arg;
  using Parameter = Deduced<Arg>;
};

/// An actor's object does not travel, so its parameter is that of the mark which stands for it.
template <class Parameters, class... PlainArgs>
struct WithActorSelf {
  using type = Parameters;
};
template <class First, class... Rest, class T, class... PlainArgs>
struct WithActorSelf<TypeList<First, Rest...>, ActorSelf<T>, PlainArgs...> {
  using type = TypeList<ActorSelf<T>, Rest...>;
};

/// The library's own task for `run`, `for_each`, `reduce` or `fold`, which calls the user's.
template <class F>
concept LoopTask = requires { typename F::IsopoolParameters; };
/// Calling it gives the `Sum` of one item, and `add` does that or adds a later item.
template <class F>
concept GroupTask = LoopTask<F> && requires { typename F::Sum; };

/// That of `run`. Messages and reports give it the user's task's name.
template <class F>
concept RunTask = LoopTask<F> && requires { typename F::IsopoolNamedAs; };

template <class F>
struct NamedAs {
  using type = F;
};
template <RunTask F>
struct NamedAs<F> {
  using type = typename F::IsopoolNamedAs;
};

template <LoopTask F>
struct Signature<F> {
  using Parameters = typename F::IsopoolParameters;
};

/// A generic or overloaded task takes its arguments as the types that they are.
template <class F, class... Args>
struct ParametersFor {
  using type = TypeList<typename StandsFor<Args>::Parameter...>;
};
template <class F, class... Args>
  requires(Signature<F>::Parameters::size == sizeof...(Args))
struct ParametersFor<F, Args...> {
  using type = typename WithActorSelf<typename Signature<F>::Parameters, std::remove_cvref_t<Args>...>::type;
};

enum class TaskUse : bool { one_call, map };

template <TaskUse Use, class F, class... Args>
concept CalledAsConst = Use == TaskUse::map && std::is_invocable_v<const F&, Args...>;

template <TaskUse Use, class F, class... Args>
struct CalleeFor {
  using type = std::conditional_t<std::is_invocable_v<F, Args...>, F&&, F&>;
};
template <TaskUse Use, class F, class... Args>
  requires CalledAsConst<Use, F, Args...>
struct CalleeFor<Use, F, Args...> {
  using type = const F&;
};

/// The reference through which every pool calls a task object. A map's items share one object if it has a
/// const call. Any other call has a copy of its own, which is an rvalue if that can be called.
template <TaskUse Use, class F, class... Args>
using CalleeOf = typename CalleeFor<Use, F, Args...>::type;

template <class Callee>
concept SharedCallee = std::is_const_v<std::remove_reference_t<Callee>>;

/// A std::ref or std::cref of a `To`, or of a class that derives from it.
template <class From, class To>
concept WrappedReferenceTo = is_instance_of<std::remove_cvref_t<From>, std::reference_wrapper> &&
                             std::is_convertible_v<typename std::remove_cvref_t<From>::type*, const To*>;

[[noreturn]] void throw_sliced(const std::type_info& object, const std::type_info& parameter);

/// What std::ref or a writable parameter refers to. A thread would see the whole object, so one that a copy
/// would slice is refused.
template <class To>
const To& unwrap_whole(const To& object) {
  if constexpr (std::is_polymorphic_v<To>) {
    if (typeid(object) != typeid(To)) throw_sliced(typeid(object), typeid(To));
  }
  return object;  // NOLINT(*-return-const-ref-from-parameter): it is what a std::ref refers to
}

/// The result of converting an argument to a large type. It initializes a T as that value itself would.
template <class T>
struct Converted : OffStack<T> {
  using OffStack<T>::OffStack;
  operator T&&() && noexcept { return std::move(**this); }  // NOLINT(*-explicit-*)
};

/// An implicit conversion, without the warnings about narrowing that would point into this library.
template <class To, class From>
decltype(auto) convert(From&& from) {
  if constexpr (std::is_same_v<To, std::remove_cvref_t<From>>) {
    return std::forward<From>(from);
  } else if constexpr (std::is_class_v<To> && WrappedReferenceTo<From, To>) {
    return detail::unwrap_whole<To>(from.get());
  } else if constexpr (std::is_scalar_v<To>) {
    return static_cast<To>(std::forward<From>(from));
  } else if constexpr (Large<To>) {
    return Converted<To>([&]() -> To { return std::forward<From>(from); });
  } else {
    return [&]() -> To { return std::forward<From>(from); }();
  }
}

/// A parameter is kept as itself, unless it is a view: then a copy of what it sees is kept.
template <class P>
struct Keeping {
  using Kept = P;
  static constexpr bool is_view = false;
  static P&& pass(P& kept) noexcept { return std::move(kept); }
};

template <class T>
struct Keeping<ActorSelf<T>> {
  using Kept = ActorSelf<T>;
  static constexpr bool is_view = false;
  static T& pass(const Kept& /*mark*/) noexcept { return *static_cast<T*>(current_actor()); }
};

/// A template, so that only a program which passes a C string compiles it.
template <std::same_as<char> Char>
struct Keeping<const Char*> {
  using Kept = std::optional<std::basic_string<Char>>;
  static constexpr bool is_view = true;
  static Kept copy(const Char* text) { return text != nullptr ? Kept(text) : std::nullopt; }
  static const Char* pass(const Kept& kept) noexcept { return kept ? kept->c_str() : nullptr; }
};

template <class Char>
struct Keeping<std::basic_string_view<Char>> {
  using Kept = std::basic_string<Char>;
  static constexpr bool is_view = true;
  static Kept copy(std::basic_string_view<Char> text) { return Kept(text); }
  static std::basic_string_view<Char> pass(const Kept& kept) noexcept { return kept; }
};

template <class T, std::size_t N>
struct Keeping<std::span<const T, N>> {
  // The elements of a vector<bool> are not in a row.
  using Kept = std::vector<std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>>;
  static constexpr bool is_view = true;
  static Kept copy(std::span<const T, N> elements) { return Kept(elements.begin(), elements.end()); }
  static std::span<const T, N> pass(const Kept& kept) noexcept {
    return std::span<const T, N>(reinterpret_cast<const T*>(kept.data()), kept.size());
  }
};

/// Converts an argument to a `Type`, in the form in which that is kept.
template <class Type, class Arg>
decltype(auto) keep_as(Arg&& argument) {
  if constexpr (Keeping<Type>::is_view) {
    return Keeping<Type>::copy(detail::convert<Type>(std::forward<Arg>(argument)));
  } else {
    return detail::convert<Type>(std::forward<Arg>(argument));
  }
}

/// The value itself, or a copy of what it sees if it is a view, for one who holds it longer than a call.
template <class Value>
decltype(auto) own_copy(const Value& value) {
  if constexpr (std::is_same_v<Value, const char*>) {
    return std::string(value != nullptr ? value : "");
  } else if constexpr (Keeping<Value>::is_view) {
    return Keeping<Value>::copy(value);
  } else {
    return value;
  }
}
template <class T, std::size_t N>
auto own_copy(const std::span<T, N>& elements) {
  constexpr bool can_copy = Copyable<std::remove_const_t<T>>;
  static_assert(can_copy,
                "isopool: a span is kept as a copy of its elements, and these cannot be copied; pass a "
                "container that owns them, with std::array for any rows");
  if constexpr (can_copy) {
    return Keeping<std::span<const T, N>>::copy(elements);
  } else {
    return elements;
  }
}

template <class Value>
using OwnCopy = std::remove_cvref_t<decltype(detail::own_copy(std::declval<const Value&>()))>;

template <class Param>
using Kept = typename Keeping<std::remove_cvref_t<Param>>::Kept;

template <class Param>
inline constexpr bool is_const_reference =
    std::is_lvalue_reference_v<Param> && std::is_const_v<std::remove_reference_t<Param>>;

template <class Param>
inline constexpr bool is_writable_reference =
    std::is_lvalue_reference_v<Param> && !std::is_const_v<std::remove_reference_t<Param>>;

template <class T>
inline constexpr bool is_writable_span = false;
template <class T, std::size_t N>
inline constexpr bool is_writable_span<std::span<T, N>> = !std::is_const_v<T>;

/// Through it, a task could change the caller's data.
template <class Param>
concept Writable = is_writable_reference<Param> || is_writable_span<std::remove_cvref_t<Param>>;

/// The task cannot change or take what is kept for it, so many calls can share that.
template <class Param>
inline constexpr bool only_reads = is_const_reference<Param> || Keeping<std::remove_cvref_t<Param>>::is_view;

template <class Param>
using Passed =
    std::conditional_t<is_const_reference<Param> && !Keeping<std::remove_cvref_t<Param>>::is_view, Param,
                       decltype(Keeping<std::remove_cvref_t<Param>>::pass(std::declval<Kept<Param>&>()))>;

}  // namespace isopool::detail
