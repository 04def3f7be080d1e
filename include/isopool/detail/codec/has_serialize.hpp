// Finds out whether Boost.Serialization has a serialize() to call for a type.
#pragma once

#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <boost/serialization/access.hpp>
#include <boost/serialization/serialization.hpp>
#include <type_traits>

#include "isopool/detail/types/type_kinds.hpp"

namespace isopool::detail::probe {

// A member serialize() may be private, and open only to Boost's `access`. So the question is put by a lambda
// inside one of that class's functions, and the lambda's type comes out as the result of a friend function.
struct Key {
  friend auto member_probe(Key /*key*/);
};
template <class Lambda>
struct Publish {
  friend auto member_probe(Key /*key*/) { return Lambda(); }
};

template <class Class, class Result, class Version>
std::type_identity<Class> class_of(Result (Class::*)(boost::archive::binary_oarchive&, Version));

}  // namespace isopool::detail::probe

template <>
inline void boost::serialization::access::destroy(const isopool::detail::probe::Key* /*t*/) {
  auto ask = []<class T>(std::type_identity<T>) {
    using Archive = archive::binary_oarchive;
    using isopool::detail::probe::class_of;
    if constexpr (!requires(T& value, Archive& out, const unsigned version) {
                    value.serialize(out, version);
                  }) {
      return std::type_identity<void>();
    } else if constexpr (requires { class_of(&T::template serialize<Archive>); }) {
      return decltype(class_of(&T::template serialize<Archive>))();
    } else if constexpr (requires { class_of(&T::serialize); }) {
      return decltype(class_of(&T::serialize))();
    } else {
      return std::type_identity<T>();
    }
  };
  static_cast<void>(isopool::detail::probe::Publish<decltype(ask)>());
}

namespace isopool::detail {
namespace probe {

// Boost declares a free serialize() for every type. This rival makes the call ambiguous unless there is a
// better one.
template <class Archive, class T>
void serialize(Archive& archive, T& value, unsigned version);

/// The result of isopool's own overloads, which only report an error.
struct Missing {};
/// An archive that those overloads do not take.
struct OtherArchive : boost::archive::binary_oarchive {};

template <class T, class Archive>
concept HasFree = requires(Archive& archive, T& value, boost::serialization::version_type version) {
  requires !std::is_same_v<decltype(serialize(archive, value, version)), Missing>;
};

}  // namespace probe

/// The class that declares the member serialize() of a T, or void if it has none.
template <class T>
using SerializeOwner = typename decltype(member_probe(probe::Key())(std::type_identity<T>()))::type;

template <class T>
concept HasMemberSerialize = !std::is_void_v<SerializeOwner<T>>;

template <class T>
concept HasSerialize = HasMemberSerialize<T> || probe::HasFree<T, boost::archive::binary_oarchive>;

template <class T>
inline constexpr bool boost_can_serialize = false;

}  // namespace isopool::detail

namespace boost::serialization {

/// Takes the place of Boost's last resort where that could only fail, to say what is missing.
template <class Archive, class T>
  requires(isopool::detail::OneOf<Archive, archive::binary_oarchive, archive::binary_iarchive> &&
           !isopool::detail::HasMemberSerialize<T> &&
           !isopool::detail::probe::HasFree<T, isopool::detail::probe::OtherArchive>)
isopool::detail::probe::Missing serialize(Archive& /*archive*/, T& /*value*/, const unsigned /*version*/) {
  if constexpr (isopool::detail::Standard<T>) {
    static_assert(
        isopool::detail::boost_can_serialize<T>,
        "isopool: a serialize() names a member whose Boost header is missing; include it, such as "
        "<boost/serialization/vector.hpp>, or <isopool/std_serialization.hpp> for optional, variant, "
        "tuple, chrono and path");
  } else {
    static_assert(
        isopool::detail::boost_can_serialize<T>,
        "isopool: a serialize() names a member that has no serialize(), which Boost needs even of a "
        "plain struct; add one, or include the header that has it");
  }
  return {};
}

}  // namespace boost::serialization
