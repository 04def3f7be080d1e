#pragma once

/// Lets a `serialize()` name the standard types that the installed Boost lacks: `optional`, `variant`,
/// `monostate`, `tuple`, `chrono::duration`, `chrono::time_point` and `filesystem::path`. Each is stored in
/// the format of the Boost versions that have it. What an `optional` or a `variant` holds must be
/// default-constructible. A task's own parameters and result do not need this header.

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>

#include <boost/archive/archive_exception.hpp>
#include <boost/serialization/string.hpp>
#include <boost/version.hpp>

#if BOOST_VERSION >= 108400
#include <boost/serialization/optional.hpp>
#endif

#include "isopool/detail/codec/transfer.hpp"

namespace boost::serialization {

#if BOOST_VERSION < 108400

template <class Archive, class T>
void serialize(Archive& archive, std::optional<T>& optional, unsigned /*version*/) {
  bool has_value = optional.has_value();
  isopool::detail::transfer(archive, "has_value", has_value);
  if constexpr (Archive::is_loading::value) {
    optional.reset();
    if (has_value) optional.emplace();
  }
  if (has_value) isopool::detail::transfer(archive, "value", *optional);
}

#endif

// From 1.84 on, Boost's variant.hpp and std_variant.hpp both have these, and cannot be included together. So
// this includes neither, and wins over either by its constraint. It writes what std_variant.hpp would.
template <class Archive>
  requires true
void serialize(Archive& /*archive*/, std::monostate& /*nothing*/, unsigned /*version*/) {}

template <class Archive, class... Types>
  requires true
void serialize(Archive& archive, std::variant<Types...>& variant, unsigned /*version*/) {
  std::size_t index = variant.index();
  isopool::detail::transfer(archive, BOOST_VERSION >= 108400 ? "which" : "index", index);
  if (index >= sizeof...(Types)) {
    throw boost::archive::archive_exception(boost::archive::archive_exception::other_exception);
  }
  if constexpr (Archive::is_loading::value) {
    [&]<std::size_t... Indices>(std::index_sequence<Indices...>) {
      ((Indices == index ? void(variant.template emplace<Indices>()) : void()), ...);
    }(std::index_sequence_for<Types...>());
  }
  std::visit([&](auto& value) { isopool::detail::transfer(archive, "value", value); }, variant);
}

template <class Archive, class... Types>
void serialize(Archive& archive, std::tuple<Types...>& tuple, unsigned /*version*/) {
  std::apply([&](auto&... elements) { (isopool::detail::transfer(archive, "element", elements), ...); },
             tuple);
}

template <class Archive, class Rep, class Period>
void serialize(Archive& archive, std::chrono::duration<Rep, Period>& duration, unsigned /*version*/) {
  Rep count = duration.count();
  isopool::detail::transfer(archive, "count", count);
  if constexpr (Archive::is_loading::value) duration = std::chrono::duration<Rep, Period>(count);
}

template <class Archive, class Clock, class Duration>
void serialize(Archive& archive, std::chrono::time_point<Clock, Duration>& time, unsigned /*version*/) {
  typename Duration::rep count = time.time_since_epoch().count();
  isopool::detail::transfer(archive, "count", count);
  if constexpr (Archive::is_loading::value) time = std::chrono::time_point<Clock, Duration>(Duration(count));
}

template <class Archive>
void serialize(Archive& archive, std::filesystem::path& path, unsigned /*version*/) {
  std::string text = path.native();
  isopool::detail::transfer(archive, "text", text);
  if constexpr (Archive::is_loading::value) path = std::move(text);
}

}  // namespace boost::serialization
