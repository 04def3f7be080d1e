// The compile errors for a type that cannot cross. Each is raised for the innermost type at fault, so that
// the compiler names that one.
#pragma once

#include <type_traits>

#include "isopool/detail/codec/aggregate_codec.hpp"
#include "isopool/detail/codec/traits.hpp"

namespace isopool::detail {

enum class Role : bool { argument, result };

template <class T>
inline constexpr bool can_cross = false;

/// A pointer to a function, a std::function or a capturing lambda.
template <class T>
concept LocalCallable =
    std::is_function_v<std::remove_pointer_t<T>> || (own_traits<T>.lacks_serialize && !BareAggregate<T> &&
                                                     !LosesOwnMembers<T> && requires { &T::operator(); });

template <class Aggregate, class... Members>
consteval void refuse_members(TypeList<Members...> /*members*/) {
  if constexpr ((std::is_reference_v<Members> || ...)) {
    static_assert(can_cross<Aggregate>,
                  "isopool: a struct with a reference member cannot be serialized; hold the value itself");
  } else if constexpr ((LocalCallable<std::remove_cv_t<Members>> || ...)) {
    static_assert(can_cross<Aggregate>,
                  "isopool: a struct with a function pointer or a std::function cannot be serialized; "
                  "hold an isopool::HostFunction, or keep a library's own struct in an actor");
  } else if constexpr ((own_traits<std::remove_cv_t<std::remove_all_extents_t<Members>>>.has_pointer ||
                        ...)) {
    static_assert(can_cross<Aggregate>,
                  "isopool: a struct with a raw pointer member cannot be serialized; hold the value, a "
                  "std::string, a std::unique_ptr or a SharedArray, or add a serialize()");
  } else if constexpr ((is_view<std::remove_cv_t<std::remove_all_extents_t<Members>>> || ...)) {
    static_assert(can_cross<Aggregate>,
                  "isopool: a struct with a view as a member cannot be serialized; hold an owning type such "
                  "as std::string or std::vector");
  }
}

template <class T>
consteval void refuse_aggregate() {
  constexpr Obstacle obstacle = member_count<T>.obstacle;
  if constexpr (obstacle == Obstacle::none) {
    detail::refuse_members<T>(MemberTypes<T>());
  } else if constexpr (obstacle == Obstacle::base_class) {
    static_assert(
        can_cross<T>,
        "isopool: a struct with a base class needs a serialize(); add one, or make the base a member");
  } else if constexpr (obstacle == Obstacle::anonymous_member) {
    static_assert(can_cross<T>,
                  "isopool: a struct with an anonymous union or struct needs a serialize(); add one, or use "
                  "std::variant");
  } else if constexpr (obstacle == Obstacle::too_many_members) {
    static_assert(can_cross<T>,
                  "isopool: a struct with more than 64 members needs a serialize(); add one, or nest some of "
                  "them in a struct of their own");
  } else if constexpr (obstacle == Obstacle::tuple_size) {
    static_assert(
        can_cross<T>,
        "isopool: a struct with a std::tuple_size needs a serialize(), since its get() may not reach "
        "every member");
  } else {
    static_assert(
        can_cross<T>,
        "isopool: a struct with a reference member, or with large arrays beside a member that has no "
        "default constructor, cannot be serialized automatically; hold values, or add a serialize()");
  }
}

template <Role As, class T>
consteval void refuse_type() {
  constexpr Traits own = own_traits<T>;
  if constexpr (BareAggregate<T>) {
    detail::refuse_aggregate<T>();
  } else if constexpr (As == Role::argument && LocalCallable<T>) {
    static_assert(can_cross<T>,
                  "isopool: a callback cannot be passed to a worker process; pass an isopool::HostFunction, "
                  "which calls back into the program, in place of a std::function, a function pointer or a "
                  "capturing lambda");
  } else if constexpr (As == Role::result && (own.has_pointer || own.has_view)) {
    static_assert(can_cross<T>,
                  "isopool: a process task cannot return a raw pointer or a view, which would point into the "
                  "worker; return an owning type such as std::string or std::vector");
  } else if constexpr (own.has_pointer) {
    static_assert(
        can_cross<T>,
        "isopool: a raw pointer cannot be passed to a worker process, where it would point at other memory; "
        "pass the value, a std::unique_ptr or a SharedArray. For an output, use run with a T& or a "
        "std::span<T>");
  } else if constexpr (own.has_view) {
    static_assert(
        can_cross<T>,
        "isopool: a view or reference can be passed to a worker process only as a whole parameter of type "
        "string_view or span<const T>, or for run and for_each span<T>; pass an owning type or a "
        "SharedArray");
  } else if constexpr (LosesOwnMembers<T>) {
    static_assert(
        can_cross<T>,
        "isopool: a class that inherits serialize() and adds members or bases would lose them; give it a "
        "serialize() that names boost::serialization::base_object<Base>(*this) and those members");
  } else if constexpr (own.lacks_serialize && As == Role::argument) {
    static_assert(can_cross<T>,
                  "isopool: an argument type has no serialize(); add template <class Archive> void "
                  "serialize(Archive&, unsigned), or include its header from boost/serialization");
  } else if constexpr (own.lacks_serialize) {
    static_assert(can_cross<T>,
                  "isopool: the result type has no serialize(); add template <class Archive> void "
                  "serialize(Archive&, unsigned), or include its header from boost/serialization");
  }
}

/// Whether a T is to blame itself. An aggregate answers for a pointer or view among its members.
template <class T>
consteval bool is_at_fault() {
  if constexpr (PlainAggregate<T>) {
    return []<class... Members>(TypeList<Members...>) {
      constexpr Traits all =
          (Traits{} | ... | own_traits<std::remove_cv_t<std::remove_all_extents_t<Members>>>);
      return all.has_pointer || all.has_view;
    }(MemberTypes<T>());
  } else {
    return !own_traits<T>.can_cross();
  }
}

template <Role As, class First, class... Rest>
consteval void refuse_first(TypeList<First, Rest...> /*types*/) {
  if constexpr (detail::is_at_fault<First>()) {
    detail::refuse_type<As, First>();
  } else {
    detail::refuse_first<As>(TypeList<Rest...>());
  }
}

/// Whether the types can cross. If not, compiling this fails with the reason.
template <Role As, class... Types>
consteval bool require_crossing() {
  if constexpr (!traits_of<Types...>.can_cross()) detail::refuse_first<As>(TypesWithin<Types...>());
  return traits_of<Types...>.can_cross();
}

}  // namespace isopool::detail
