// Finds classes that inherit a serialize() and add members. Boost would silently leave those out.
#pragma once

#include <exception>
#include <stdexcept>
#include <system_error>
#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/has_serialize.hpp"
#include "isopool/detail/types/data_size.hpp"

namespace isopool::detail {
namespace probe {

template <class T, class Base>
concept VirtualBase = std::is_convertible_v<T*, Base*> && !requires(Base* base) { static_cast<T*>(base); };

/// Derives from `Base` in the way that T does.
template <class T, class Base>
struct Deriving : Base {};
template <class T, class Base>
  requires VirtualBase<T, Base>
struct Deriving<T, Base> : virtual Base {};

struct NoData {};
struct OnlyVirtualFunctions {
  virtual ~OnlyVirtualFunctions() = default;
};

/// Returns what T may have beside `Base` and lose nothing. An exception's message and code travel by
/// themselves, so the standard base that holds them is no added member.
template <class T, class Base>
auto harmless_part() {
  if constexpr (std::is_base_of_v<std::exception, T> && !std::is_base_of_v<std::exception, Base>) {
    using Standard =
        std::conditional_t<std::is_base_of_v<std::system_error, T>, std::system_error,
                           std::conditional_t<std::is_base_of_v<std::runtime_error, T>, std::runtime_error,
                                              std::conditional_t<std::is_base_of_v<std::logic_error, T>,
                                                                 std::logic_error, std::exception>>>;
    return std::type_identity<Deriving<T, Standard>>();
  } else if constexpr (std::is_polymorphic_v<T> && !std::is_polymorphic_v<Base> && !VirtualBase<T, Base>) {
    return std::type_identity<OnlyVirtualFunctions>();
  } else {
    return std::type_identity<NoData>();
  }
}

/// As large as T would be if it added no data to `Base`.
template <class T, class Base>
struct alignas(T) WithoutMembers : decltype(harmless_part<T, Base>())::type, Deriving<T, Base> {};

template <class T, class Base>
concept AddsData = !std::is_same_v<T, Base> && (sizeof(T) > sizeof(WithoutMembers<T, Base>) ||
                                                data_size<T> > data_size<WithoutMembers<T, Base>>);

template <class T, class Base, class Argument>
concept ReachesAllThrough =
    std::is_base_of_v<Argument, T> && std::is_base_of_v<Base, Argument> && !AddsData<T, Argument>;

/// A base such as `Serializable<Point>` is written to reach the members of Point.
template <class T, class Base>
inline constexpr bool is_made_for = false;
template <class T, template <class...> class Base, class... Arguments>
inline constexpr bool is_made_for<T, Base<Arguments...>> =
    (ReachesAllThrough<T, Base<Arguments...>, Arguments> || ...);
template <class T, template <class, auto, auto...> class Base, class Argument, auto... Values>
inline constexpr bool is_made_for<T, Base<Argument, Values...>> =
    ReachesAllThrough<T, Base<Argument, Values...>, Argument>;

template <class T, class Base = SerializeOwner<T>>
concept InheritsTooLittle = !OneOf<Base, void, T> && !is_made_for<T, Base> && AddsData<T, Base>;

}  // namespace probe

template <class T>
concept LosesOwnMembers =
    Complete<T> && probe::InheritsTooLittle<T> && !probe::HasFree<T, boost::archive::binary_oarchive>;

/// Throws SerializationError if the archive is isopool's.
void refuse_inherited_serialize(const void* archive, const std::type_info& type);

}  // namespace isopool::detail

namespace boost::serialization {

/// For such a class that only another serialize() names. This cannot be a compile error, since the program's
/// own binary archives come here too.
template <class Archive, class T>
  requires(std::is_same_v<Archive, archive::binary_oarchive> && isopool::detail::probe::InheritsTooLittle<T>)
isopool::detail::probe::Missing serialize(Archive& archive, T& value, const unsigned version) {
  isopool::detail::refuse_inherited_serialize(&archive, typeid(T));
  access::serialize(archive, value, version);
  return {};
}

}  // namespace boost::serialization
