// What is known at compile time about a type and all that it holds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/detail/types/type_list.hpp"

namespace isopool::detail {

/// Why a type may not cross a sandbox's border.
enum class Hazard : std::uint8_t {
  none,
  // On the way out of it.
  loose_enum,    // some values of its bytes are undefined
  opaque_bytes,  // isopool cannot tell which are
  handle,        // it names something of the program's
  archive,       // Boost or the user's code would parse the worker's bytes
  // On the way in.
  writable_array,
};

struct Traits {
  bool has_pointer = false;
  bool has_view = false;
  bool lacks_serialize = false;
  bool has_writable_array = false;
  /// Loading or destroying it may run user code, make system calls or recurse deeply.
  bool may_run_user_code = false;
  bool uses_archive = false;
  /// Boost has a serialize() for it, but may fail to compile that, or to construct the type.
  bool may_not_compile = false;
  /// Why a sandboxed worker may not send it.
  Hazard hazard = Hazard::none;
  /// A worker that is given it can send values through it, whose types its codec lists as `Returned`.
  bool has_way_back = false;

  [[nodiscard]] constexpr bool can_cross() const { return !has_pointer && !has_view && !lacks_serialize; }

  friend constexpr Traits operator|(Traits a, Traits b) {
    return {a.has_pointer || b.has_pointer,
            a.has_view || b.has_view,
            a.lacks_serialize || b.lacks_serialize,
            a.has_writable_array || b.has_writable_array,
            a.may_run_user_code || b.may_run_user_code,
            a.uses_archive || b.uses_archive,
            a.may_not_compile || b.may_not_compile,
            std::max(a.hazard, b.hazard),
            a.has_way_back || b.has_way_back};
  }
};

/// Has the `traits` of a T itself, and lists the types that a T holds as `Parts`, if there are any.
template <class T>
struct Codec;

template <class T>
concept HasCodec = Complete<T> && !std::is_volatile_v<T> && !std::is_function_v<T>;

template <class T>
inline constexpr Traits own_traits{.lacks_serialize = true};
template <HasCodec T>
inline constexpr Traits own_traits<T> = Codec<T>::traits;

template <class T>
struct PartsOf {
  using type = TypeList<>;
};
template <HasCodec T>
  requires requires { typename Codec<T>::Parts; }
struct PartsOf<T> {
  using type = typename Codec<T>::Parts;
};

/// Adds to `Seen` the types of a list, and all that they hold. Each is visited once, so a type may hold
/// itself.
template <class Seen, class List>
struct Reachable {
  using type = Seen;
};
template <class... Seen, class Next, class... Rest>
struct Reachable<TypeList<Seen...>, TypeList<Next, Rest...>>
    : Reachable<TypeList<Seen...>, TypeList<Rest...>> {};
template <class... Seen, class Next, class... Rest>
  requires(!OneOf<std::remove_const_t<Next>, Seen...>)
struct Reachable<TypeList<Seen...>, TypeList<Next, Rest...>>
    : Reachable<typename Reachable<TypeList<Seen..., std::remove_const_t<Next>>,
                                   typename PartsOf<std::remove_const_t<Next>>::type>::type,
                TypeList<Rest...>> {};

template <class... Types>
using TypesWithin = typename Reachable<TypeList<>, TypeList<Types...>>::type;

template <class... Types>
consteval Traits combined_traits(TypeList<Types...> /*types*/) {
  Traits all;
  for (const Traits one : {Traits{}, own_traits<Types>...}) all = all | one;
  return all;
}

template <class... Types>
inline constexpr Traits traits_of = detail::combined_traits(TypesWithin<Types...>());

}  // namespace isopool::detail
