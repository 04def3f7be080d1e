// Saves an argument in the form that a worker keeps it in.
#pragma once

#include <functional>
#include <string_view>
#include <type_traits>

#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/codec/standard_codecs.hpp"

namespace isopool::detail {

template <class P>
void save_argument(Writer& writer, const P& value) {
  if constexpr (std::is_same_v<P, const char*>) {
    writer.write(value != nullptr);
    if (value != nullptr) save_elements(writer, std::string_view(value));
  } else if constexpr (Keeping<P>::is_view) {
    // It is loaded as the container that keeps it, which no pointer can have pointed at.
    if constexpr (traits_of<Kept<P>>.uses_archive) {
      writer.expect_pointers();
      save_as_target(writer, {}, nullptr);
    }
    save_elements(writer, value);
  } else {
    detail::save(writer, value);
  }
  if constexpr (!Verbatim<P>) writer.end_value();
}

template <class P>
void save_argument(Writer& writer, std::reference_wrapper<const P> argument) {
  detail::save_argument(writer, detail::unwrap_whole(argument.get()));
}

template <class P>
void save_argument(Writer& writer, const Converted<P>& argument) {
  detail::save_argument(writer, *argument);
}

/// Saves a T for a parameter of type P.
template <class P, class T>
void save_argument_as(Writer& writer, const void* value) {
  detail::save_argument(writer, detail::convert<P>(*static_cast<const T*>(value)));
}

/// Names what that gives. A view of the value is saved as the value is, and any other conversion may give
/// something else.
template <class Param, class T>
using FormFor = std::conditional_t<std::is_same_v<Kept<Param>, T>, T, std::remove_cvref_t<Param>>;

}  // namespace isopool::detail
