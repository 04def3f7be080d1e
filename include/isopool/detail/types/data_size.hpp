// How much of a class is data. The compiler may put other members in the padding at its end.
#pragma once

#include <cstddef>
#include <type_traits>

namespace isopool::detail {

template <class T>
struct FollowedByByte {
  [[no_unique_address]] T first;
  char next;
};
/// An abstract class can be no member. And as a member, g++ 12 loses the last byte of some bit-fields.
template <class T>
  requires(std::is_abstract_v<T> || (std::is_aggregate_v<T> && !std::is_final_v<T>))
struct FollowedByByte<T> : T {
  char next;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"  // GCC and Clang support it for any class's own member
/// The size of a T without the padding that another member may share.
template <class T>
inline constexpr std::size_t data_size = sizeof(T);
template <class T>
  requires std::is_class_v<T>
inline constexpr std::size_t data_size<T> = offsetof(FollowedByByte<T>, next);
#pragma GCC diagnostic pop

}  // namespace isopool::detail
