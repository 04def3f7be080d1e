// The one step from which the functions of std_serialization.hpp are built.
#pragma once

#include <boost/serialization/nvp.hpp>

namespace isopool::detail {

/// Saves or loads a value, with the name that an XML archive needs.
template <class Archive, class T>
void transfer(Archive& archive, const char* name, T& value) {
  archive.operator&(boost::serialization::make_nvp(name, value));
}

}  // namespace isopool::detail
