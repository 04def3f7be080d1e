// Finds classes that inherit a serialize() and add members. Boost would silently leave those out.
#pragma once

#include <exception>
#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/has_serialize.hpp"
#include "isopool/detail/types/data_size.hpp"

namespace isopool::detail {
namespace probe {

/// As large as a class that derives from `Base` as T does, and has no data of its own.
template <class T, class Base>
struct WithoutMembers : Base {};
template <class T, class Base>
concept VirtualBase = std::is_convertible_v<T*, Base*> && !requires(Base* base) { static_cast<T*>(base); };
template <class T, class Base>
  requires VirtualBase<T, Base>
struct WithoutMembers<T, Base> : virtual Base {};
template <class T, class Base>
  requires(!VirtualBase<T, Base> && std::is_polymorphic_v<T> && !std::is_polymorphic_v<Base>)
struct WithoutMembers<T, Base> : Base {
  virtual ~WithoutMembers() = default;
};

template <class T, class Base>
concept AddsData =
    sizeof(T) > sizeof(WithoutMembers<T, Base>) || data_size<T> > data_size<WithoutMembers<T, Base>>;

/// A base such as `Serializable<T>` is written to reach the members of T.
template <class T, class Base>
inline constexpr bool is_made_for = false;
template <class T, template <class...> class Base, class... Arguments>
inline constexpr bool is_made_for<T, Base<Arguments...>> = OneOf<T, Arguments...>;

/// An exception's message travels by itself, so the standard base that holds it is no added member.
template <class T, class Base>
concept AddsStandardException =
    std::is_base_of_v<std::exception, T> && !std::is_base_of_v<std::exception, Base>;

template <class T, class Base = SerializeOwner<T>>
concept InheritsTooLittle =
    !OneOf<Base, void, T> && !is_made_for<T, Base> && !AddsStandardException<T, Base> && AddsData<T, Base>;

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
