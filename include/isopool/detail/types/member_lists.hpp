// The expressions that must spell out an aggregate's members one by one, for each count from 1 to 64.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/detail/types/type_list.hpp"

namespace isopool::detail {

inline constexpr std::size_t member_limit = 64;

/// Depends on the aggregate, so that only the sizes in use are instantiated.
template <class T, std::size_t Count>
using Addresses = std::array<std::conditional_t<true, const void*, T>, Count>;

struct BitFieldState {
  bool is_set;
  bool is_bool;
};

template <std::size_t Count>
struct MemberList;

template <>
struct MemberList<0> {
  template <class T, class... Next>
  static constexpr bool takes = requires { T{Next()...}; };
  template <class T>
  static TypeList<> types(T& value);
  template <class T>
  static std::array<const void*, 0> addresses(const T& /*value*/) noexcept {
    return {};
  }
  template <class T>
  static std::array<BitFieldState, 0> bit_fields(const T& value);
};

// A list has 1 + 8 * `eights` + `ones` entries, each made from a name of its own: the first by `first`, and
// the others by `f`.
#define ISOPOOL_DETAIL_ONES_0(f, p)
#define ISOPOOL_DETAIL_ONES_1(f, p) f(p##1)
#define ISOPOOL_DETAIL_ONES_2(f, p) ISOPOOL_DETAIL_ONES_1(f, p) f(p##2)
#define ISOPOOL_DETAIL_ONES_3(f, p) ISOPOOL_DETAIL_ONES_2(f, p) f(p##3)
#define ISOPOOL_DETAIL_ONES_4(f, p) ISOPOOL_DETAIL_ONES_3(f, p) f(p##4)
#define ISOPOOL_DETAIL_ONES_5(f, p) ISOPOOL_DETAIL_ONES_4(f, p) f(p##5)
#define ISOPOOL_DETAIL_ONES_6(f, p) ISOPOOL_DETAIL_ONES_5(f, p) f(p##6)
#define ISOPOOL_DETAIL_ONES_7(f, p) ISOPOOL_DETAIL_ONES_6(f, p) f(p##7)
#define ISOPOOL_DETAIL_ONES_8(f, p) ISOPOOL_DETAIL_ONES_7(f, p) f(p##8)
#define ISOPOOL_DETAIL_EIGHTS_0(f)
#define ISOPOOL_DETAIL_EIGHTS_1(f) ISOPOOL_DETAIL_ONES_8(f, member1)
#define ISOPOOL_DETAIL_EIGHTS_2(f) ISOPOOL_DETAIL_EIGHTS_1(f) ISOPOOL_DETAIL_ONES_8(f, member2)
#define ISOPOOL_DETAIL_EIGHTS_3(f) ISOPOOL_DETAIL_EIGHTS_2(f) ISOPOOL_DETAIL_ONES_8(f, member3)
#define ISOPOOL_DETAIL_EIGHTS_4(f) ISOPOOL_DETAIL_EIGHTS_3(f) ISOPOOL_DETAIL_ONES_8(f, member4)
#define ISOPOOL_DETAIL_EIGHTS_5(f) ISOPOOL_DETAIL_EIGHTS_4(f) ISOPOOL_DETAIL_ONES_8(f, member5)
#define ISOPOOL_DETAIL_EIGHTS_6(f) ISOPOOL_DETAIL_EIGHTS_5(f) ISOPOOL_DETAIL_ONES_8(f, member6)
#define ISOPOOL_DETAIL_EIGHTS_7(f) ISOPOOL_DETAIL_EIGHTS_6(f) ISOPOOL_DETAIL_ONES_8(f, member7)
#define ISOPOOL_DETAIL_LIST(first, f, eights, ones) \
  first(member0) ISOPOOL_DETAIL_EIGHTS_##eights(f) ISOPOOL_DETAIL_ONES_##ones(f, member8)
#define ISOPOOL_DETAIL_COMMA_LIST(f, eights, ones) ISOPOOL_DETAIL_LIST(f, f##_AFTER_COMMA, eights, ones)

// clang-format off
#define ISOPOOL_DETAIL_NAME(name) name
#define ISOPOOL_DETAIL_NAME_AFTER_COMMA(name) , name
#define ISOPOOL_DETAIL_TYPE(name) decltype(name)
#define ISOPOOL_DETAIL_TYPE_AFTER_COMMA(name) , decltype(name)
#define ISOPOOL_DETAIL_BRACES(name) {}
#define ISOPOOL_DETAIL_BRACES_AFTER_COMMA(name) , {}
// No reference is bound, since one to a packed member would see a copy. A bit-field has no size.
#define ISOPOOL_DETAIL_NOTE_ADDRESS(name) \
  if constexpr (requires { sizeof name; }) *next = __builtin_addressof(name); \
  ++next;
#define ISOPOOL_DETAIL_COUNT_BIT_FIELD(name) + (requires { sizeof name; } ? 0U : 1U)
#define ISOPOOL_DETAIL_NOTE_BIT_FIELD(name) \
  if constexpr (!requires { sizeof name; }) \
    *next++ = {name != decltype(name)(), BoolLike<std::remove_cv_t<decltype(name)>>};
// clang-format on

// `takes` asks whether so many empty braces, and then `Next`, can initialize a T. Braces stand for exactly
// one member, even an array. `addresses` gives null for a bit-field. `bit_fields` reads those, whatever bits
// they have.
#define ISOPOOL_DETAIL_MEMBER_LIST(eights, ones)                                                             \
  template <>                                                                                                \
  struct MemberList<1 + 8 * eights + ones> {                                                                 \
    template <class T, class... Next>                                                                        \
    static constexpr bool takes =                                                                            \
        requires { T{ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_BRACES, eights, ones), Next()...}; };          \
    template <class T>                                                                                       \
    static auto types(T& value) {                                                                            \
      [[maybe_unused]] auto& [ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_NAME, eights, ones)] = value;         \
      return TypeList<ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_TYPE, eights, ones)>();                       \
    }                                                                                                        \
    template <class T>                                                                                       \
    static auto addresses(const T& value) noexcept {                                                         \
      [[maybe_unused]] auto& [ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_NAME, eights, ones)] = value;         \
      Addresses<T, 1 + 8 * eights + ones> all{};                                                             \
      const void** next = all.data();                                                                        \
      ISOPOOL_DETAIL_LIST(ISOPOOL_DETAIL_NOTE_ADDRESS, ISOPOOL_DETAIL_NOTE_ADDRESS, eights, ones)            \
      return all;                                                                                            \
    }                                                                                                        \
    template <class T>                                                                                       \
    __attribute__((no_sanitize("bool", "enum"))) static auto bit_fields(const T& value) noexcept {           \
      [[maybe_unused]] auto& [ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_NAME, eights, ones)] = value;         \
      constexpr std::size_t count =                                                                          \
          ISOPOOL_DETAIL_LIST(ISOPOOL_DETAIL_COUNT_BIT_FIELD, ISOPOOL_DETAIL_COUNT_BIT_FIELD, eights, ones); \
      std::array<BitFieldState, count> all{};                                                                \
      [[maybe_unused]] BitFieldState* next = all.data();                                                     \
      ISOPOOL_DETAIL_LIST(ISOPOOL_DETAIL_NOTE_BIT_FIELD, ISOPOOL_DETAIL_NOTE_BIT_FIELD, eights, ones)        \
      return all;                                                                                            \
    }                                                                                                        \
  };
#define ISOPOOL_DETAIL_MEMBER_LISTS(eights) \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 0)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 1)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 2)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 3)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 4)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 5)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 6)     \
  ISOPOOL_DETAIL_MEMBER_LIST(eights, 7)

ISOPOOL_DETAIL_MEMBER_LISTS(0)
ISOPOOL_DETAIL_MEMBER_LISTS(1)
ISOPOOL_DETAIL_MEMBER_LISTS(2)
ISOPOOL_DETAIL_MEMBER_LISTS(3)
ISOPOOL_DETAIL_MEMBER_LISTS(4)
ISOPOOL_DETAIL_MEMBER_LISTS(5)
ISOPOOL_DETAIL_MEMBER_LISTS(6)
ISOPOOL_DETAIL_MEMBER_LISTS(7)

}  // namespace isopool::detail
