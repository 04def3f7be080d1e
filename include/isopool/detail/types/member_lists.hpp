// The expressions that must spell out an aggregate's members one by one, for each count from 1 to 64.
#pragma once

#include <cstddef>

#include "isopool/detail/types/type_list.hpp"

namespace isopool::detail {

inline constexpr std::size_t member_limit = 64;

template <bool HasBitFields, class... Members>
struct MemberLayout {
  using Types = TypeList<Members...>;
  static constexpr bool has_bit_fields = HasBitFields;
};

template <std::size_t Count>
struct MemberList;

template <>
struct MemberList<0> {
  template <class T, class... Next>
  static constexpr bool takes = requires { T{Next()...}; };
  template <bool ReadsBitFields, class T, class Note>
  static MemberLayout<false> visit(T& /*value*/, Note /*note*/) noexcept {
    return {};
  }
};

// A list has 1 + 8 * `eights` + `ones` entries, each made from a name of its own: the first by `first`, and
// the others by `f`.
#define ISOPOOL_DETAIL_ONES_0(f, p)
#define ISOPOOL_DETAIL_ONES_1(f, p) f(p##1)
#define ISOPOOL_DETAIL_ONES_2(f, p) f(p##1) f(p##2)
#define ISOPOOL_DETAIL_ONES_3(f, p) f(p##1) f(p##2) f(p##3)
#define ISOPOOL_DETAIL_ONES_4(f, p) f(p##1) f(p##2) f(p##3) f(p##4)
#define ISOPOOL_DETAIL_ONES_5(f, p) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5)
#define ISOPOOL_DETAIL_ONES_6(f, p) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6)
#define ISOPOOL_DETAIL_ONES_7(f, p) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7)
#define ISOPOOL_DETAIL_ONES_8(f, p) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7) f(p##8)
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
// A bit-field has no size.
#define ISOPOOL_DETAIL_SIZE(name) sizeof name;
// No reference is bound, since one to a packed member would see a copy.
#define ISOPOOL_DETAIL_NOTE(name) \
  if constexpr (requires { sizeof name; }) note(__builtin_addressof(name)); \
  else note(ReadsBitFields && name != decltype(name)());
// clang-format on

// `takes` asks whether so many empty braces, and then `Next`, can initialize a T. Braces stand for exactly
// one member, even an array. `visit` gives `note` the address of each member, or for a bit-field whether it
// is set, whatever bits it has. Every program parses the 2,080 names of all these lists, so one function does
// all that needs them. It is always inlined, so that the offsets are constants.
#define ISOPOOL_DETAIL_MEMBER_LIST(eights, ones)                                                            \
  template <>                                                                                               \
  struct MemberList<1 + 8 * eights + ones> {                                                                \
    template <class T, class... Next>                                                                       \
    static constexpr bool takes =                                                                           \
        requires { T{ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_BRACES, eights, ones), Next()...}; };         \
    template <bool ReadsBitFields, class T, class Note>                                                     \
    __attribute__((always_inline, no_sanitize("bool", "enum"))) static auto visit(T& value,                 \
                                                                                  Note note) noexcept {     \
      [[maybe_unused]] auto& [ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_NAME, eights, ones)] = value;        \
      ISOPOOL_DETAIL_LIST(ISOPOOL_DETAIL_NOTE, ISOPOOL_DETAIL_NOTE, eights, ones)                           \
      constexpr bool all_have_sizes =                                                                       \
          requires { ISOPOOL_DETAIL_LIST(ISOPOOL_DETAIL_SIZE, ISOPOOL_DETAIL_SIZE, eights, ones) };         \
      return MemberLayout<!all_have_sizes, ISOPOOL_DETAIL_COMMA_LIST(ISOPOOL_DETAIL_TYPE, eights, ones)>(); \
    }                                                                                                       \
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

// NOLINTBEGIN(*-multi-level-implicit-pointer-conversion, *-sizeof-expression): a member may be a pointer
ISOPOOL_DETAIL_MEMBER_LISTS(0)
ISOPOOL_DETAIL_MEMBER_LISTS(1)
ISOPOOL_DETAIL_MEMBER_LISTS(2)
ISOPOOL_DETAIL_MEMBER_LISTS(3)
ISOPOOL_DETAIL_MEMBER_LISTS(4)
ISOPOOL_DETAIL_MEMBER_LISTS(5)
ISOPOOL_DETAIL_MEMBER_LISTS(6)
ISOPOOL_DETAIL_MEMBER_LISTS(7)
// NOLINTEND(*-multi-level-implicit-pointer-conversion, *-sizeof-expression)

}  // namespace isopool::detail
