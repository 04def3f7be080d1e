// Counts an aggregate's members by trying initializers on it. A structured binding with the wrong count, or
// of the wrong kind of type, is a hard error, so all of that is ruled out first.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "isopool/detail/types/member_lists.hpp"
#include "isopool/detail/types/type_kinds.hpp"

namespace isopool::detail {

/// Why an aggregate cannot be taken apart.
enum class Obstacle : std::uint8_t {
  none,
  base_class,
  anonymous_member,
  too_many_members,
  tuple_size,
  uncountable
};

struct MemberCount {
  std::size_t count = 0;
  Obstacle obstacle = Obstacle::none;
};

namespace probe {

// These conversions never run. They have bodies because a member's constexpr constructor may be instantiated.
struct AnyValue {
  template <class U>
  operator U() const {  // NOLINT(*-explicit-*)
    __builtin_unreachable();
  }
};
struct AnyReference {
  template <class U>
  operator U&() const {  // NOLINT(*-explicit-*)
    __builtin_unreachable();
  }
};
/// Converts to the types that pass `Test`. Deleting the rest keeps it from initializing a member's member.
template <class Test>
struct Only {
  template <class U>
  operator U() const = delete;
  template <class U>
    requires(Test::template passes<U>)
  operator U() const {  // NOLINT(*-explicit-*)
    __builtin_unreachable();
  }
};
/// Fits only a member whose constructor takes anything.
struct Opaque {};

struct Never {
  template <class>
  static constexpr bool passes = false;
};
template <class T>
struct BaseOf {
  template <class U>
  static constexpr bool passes = std::is_base_of_v<U, T> && !std::is_same_v<U, T>;
};
template <class T>
consteval bool spelling_has(std::string_view part) {
  return spelling_of<T>().find(part) != std::string_view::npos;
}
/// The type of an anonymous union or struct. No trait tells. GCC spells it as any type without a name, but
/// older ones give it no special members. With newer ones, the structured binding is the error.
struct Anonymous {
  template <class U>
  static constexpr bool passes = [] {
    if constexpr (spelling_has<U>("::<unnamed ")) {
      return !(std::is_move_constructible_v<U> && std::is_move_assignable_v<U>);
    } else {
      return spelling_has<U>("::(anonymous union at") || spelling_has<U>("::(anonymous struct at");
    }
  }();
};

struct Unnamed {
  template <class U>
  static constexpr bool passes = spelling_has<U>("::<unnamed ");
};

template <class T, std::size_t Before, class Test>
concept MemberPasses =
    MemberList<Before>::template takes<T, Only<Test>> && !MemberList<Before>::template takes<T, Only<Never>>;

template <class T, std::size_t Count = 0>
consteval std::size_t count_braces() {
  if constexpr (Count == member_limit) {
    return Count;
  } else if constexpr (MemberList<Count + 1>::template takes<T>) {
    return count_braces<T, Count + 1>();
  } else {
    return Count;
  }
}

// Empty braces do not fit a member that lacks a default constructor. Then values are counted, of which an
// array takes one for each element, and the arrays are measured afterwards.

inline constexpr std::size_t value_limit = 256;

template <std::size_t>
using Value = AnyValue;

template <class T, std::size_t Braces, std::size_t... I>
consteval bool takes_values_after(std::index_sequence<I...> /*values*/) {
  return MemberList<Braces>::template takes<T, Value<I>...>;
}

/// Whether an array with a default value follows the braces. One value is too few for it, if its elements
/// have no default constructor.
template <class T, std::size_t Braces, std::size_t... Length>
consteval bool has_array_after(std::index_sequence<Length...> /*lengths*/) {
  return (probe::takes_values_after<T, Braces>(std::make_index_sequence<Length + 1>()) || ...);
}

template <class T, std::size_t Count>
concept HasMoreMembers =
    MemberList<Count>::template takes<T, AnyValue> || MemberList<Count>::template takes<T, AnyReference> ||
    MemberList<Count>::template takes<T, Opaque> ||
    (!std::is_trivially_default_constructible_v<T> &&
     probe::has_array_after<T, Count>(std::make_index_sequence<std::min(sizeof(T), member_limit)>()));

template <class T, class Before, class After>
struct ValueList;
template <class T, std::size_t... Before, std::size_t... After>
struct ValueList<T, std::index_sequence<Before...>, std::index_sequence<After...>> {
  template <class... Middle>
  static constexpr bool takes = requires { T{Value<Before>()..., Middle()..., Value<After>()...}; };
  template <std::size_t... Inside>
  static consteval bool takes_braces(std::index_sequence<Inside...> /*inside*/) {
    return requires { T{Value<Before>()..., {Value<Inside>()...}, Value<After>()...}; };
  }
};
template <class T, std::size_t Before, std::size_t After = 0>
using Values = ValueList<T, std::make_index_sequence<Before>, std::make_index_sequence<After>>;

/// The most values that a T takes, or 0 if that is over the limit. Fewer may not do: they can end inside an
/// array whose elements have no default constructor.
template <class T, std::size_t Count = std::min(sizeof(T) * 8 + member_limit, value_limit) + 1>
consteval std::size_t count_values() {
  if constexpr (Count == 0 || Values<T, Count>::template takes<>) {
    return Count > value_limit ? 0 : Count;
  } else {
    return count_values<T, Count - 1>();
  }
}

/// Whether one pair of braces, around `Inside` values, stands for `Width` of the `Left` values after
/// `Before`.
template <class T, std::size_t Before, std::size_t Left, std::size_t Inside, std::size_t Width>
concept BracesTake =
    Values<T, Before, Left - Width>::takes_braces(std::make_index_sequence<Inside>()) &&
    (Width == 1 || !Values<T, Before, Left - 1>::takes_braces(std::make_index_sequence<Inside>()));

/// How many of the `Left` values that follow `Before` belong to the next member.
template <class T, std::size_t Before, std::size_t Left, std::size_t Width = 1>
consteval std::size_t member_width() {
  if constexpr (Width > Left) {
    return 1;
  } else if constexpr (BracesTake<T, Before, Left, 0, Width> || BracesTake<T, Before, Left, Width, Width>) {
    return Width;
  } else {
    return member_width<T, Before, Left, Width + 1>();
  }
}

template <class T, std::size_t Before, std::size_t After, class Test>
concept ValuePasses = Values<T, Before, After>::template takes<Only<Test>> &&
                      !Values<T, Before, After>::template takes<Only<Never>>;

template <class T, std::size_t Before, std::size_t Left>
consteval MemberCount count_by_values(std::size_t counted) {
  if constexpr (Left == 0) {
    if (Before == 0 || Values<T, Before>::template takes<AnyReference> ||
        Values<T, Before>::template takes<Opaque>) {
      return {.obstacle = Obstacle::uncountable};
    }
    return counted > member_limit ? MemberCount{.obstacle = Obstacle::too_many_members}
                                  : MemberCount{counted};
  } else if constexpr (Before == 0 && ValuePasses<T, Before, Left - 1, BaseOf<T>>) {
    return {.obstacle = Obstacle::base_class};
  } else if constexpr (ValuePasses<T, Before, Left - 1, Anonymous>) {
    return {.obstacle = Obstacle::anonymous_member};
  } else {
    constexpr std::size_t width = member_width<T, Before, Left>();
    return count_by_values<T, Before + width, Left - width>(counted + 1);
  }
}

template <class T, std::size_t... Before>
consteval MemberCount count_members(std::index_sequence<Before...> /*braces*/) {
  constexpr std::size_t braces = sizeof...(Before);
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return {.obstacle = Obstacle::tuple_size};
  } else if constexpr (MemberPasses<T, 0, BaseOf<T>>) {
    return {.obstacle = Obstacle::base_class};
  } else if constexpr ((MemberPasses<T, Before, Anonymous> || ...)) {
    return {.obstacle = Obstacle::anonymous_member};
  } else if constexpr ((braces != 0 || std::is_empty_v<T>) && !HasMoreMembers<T, braces>) {
    return {braces};
  } else if constexpr (braces == member_limit) {
    return {.obstacle = Obstacle::too_many_members};
  } else {
    return count_by_values<T, 0, count_values<T>()>(0);
  }
}

template <class T, std::size_t... Before>
consteval bool may_have_anonymous_member(std::index_sequence<Before...> /*members*/) {
  return (MemberPasses<T, Before, Unnamed> || ...);
}

}  // namespace probe

template <class T>
inline constexpr MemberCount member_count =
    probe::count_members<T>(std::make_index_sequence<probe::count_braces<T>()>());

/// Taking it apart is no error with any compiler. For a type that nobody has asked to be taken apart.
template <class T>
concept SurelyComesApart =
    std::is_class_v<T> && !Standard<T> && std::is_aggregate_v<T> &&
    member_count<T>.obstacle == Obstacle::none &&
    !probe::may_have_anonymous_member<T>(std::make_index_sequence<member_count<T>.count>());

template <class T>
using MembersOf = MemberList<member_count<T>.count>;

// NOLINTBEGIN(*-const-cast): nothing is written, but a const aggregate would hide which members are const
struct NoteAddresses {
  void operator()(const volatile void* member) noexcept { *next++ = const_cast<const void*>(member); }
  void operator()(bool /*is_set*/) noexcept { *next++ = nullptr; }

  const void** next;
};

/// Gives null for a bit-field.
template <class T>
[[nodiscard]] inline auto member_addresses(const T& value) noexcept {
  std::array<const void*, member_count<T>.count> all{};
  MembersOf<T>::template visit<false>(const_cast<T&>(value), NoteAddresses{all.data()});
  return all;
}
// NOLINTEND(*-const-cast)

template <class T>
using LayoutOf = decltype(MembersOf<T>::template visit<false>(std::declval<T&>(), NoteAddresses()));

template <class T>
using MemberTypes = typename LayoutOf<T>::Types;

}  // namespace isopool::detail
