// Sorts types by the way in which they cross between processes.
#pragma once

#include <boost/serialization/is_bitwise_serializable.hpp>
#include <chrono>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include "isopool/detail/compiler_checks.hpp"

namespace isopool::detail {

template <class T>
concept Complete = requires { sizeof(T); };

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<T, Candidates> || ...);

template <class T, template <class...> class Template>
inline constexpr bool is_instance_of = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_instance_of<Template<Arguments...>, Template> = true;

/// The compiler's name for a type, followed by some text of its own.
template <class T>
consteval std::string_view spelling_of() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  return signature.substr(signature.find("T = ") + 4);
}

/// Declared in `std`, or in a namespace within it, as a class derived from a standard one is not. Together
/// with a type's members this identifies it without its header, which every user would pay to compile.
template <class T>
concept Standard = std::is_class_v<T> && spelling_of<T>().starts_with("std::");

/// The standard types that are known to be only numbers.
template <class T>
inline constexpr bool is_standard_bits =
    OneOf<T, std::monostate, std::chrono::day, std::chrono::month, std::chrono::year, std::chrono::weekday,
          std::chrono::weekday_indexed, std::chrono::weekday_last, std::chrono::month_day,
          std::chrono::month_day_last, std::chrono::month_weekday, std::chrono::month_weekday_last,
          std::chrono::year_month, std::chrono::year_month_day, std::chrono::year_month_day_last,
          std::chrono::year_month_weekday, std::chrono::year_month_weekday_last, std::chrono::last_spec>;
template <class Period, class Rep>
inline constexpr bool is_standard_bits<std::chrono::duration<Rep, Period>> = std::is_arithmetic_v<Rep>;
template <class Clock, class Duration>
inline constexpr bool is_standard_bits<std::chrono::time_point<Clock, Duration>> = is_standard_bits<Duration>;
template <class Duration>
inline constexpr bool is_standard_bits<std::chrono::hh_mm_ss<Duration>> = is_standard_bits<Duration>;

template <class T>
concept StandardBitset = Standard<T> && requires(T& bits) {
  bits.flip();
  bits.to_ullong();
};

template <class T>
struct BitsetSize;
template <template <std::size_t> class Bitset, std::size_t N>
struct BitsetSize<Bitset<N>> : std::integral_constant<std::size_t, N> {};

template <class T>
concept BoolLike =
    std::is_same_v<T, bool> || (std::is_enum_v<T> && std::is_same_v<std::underlying_type_t<T>, bool>);

template <class T>
concept StandardComplex = Standard<T> && requires(const T& number) {
  number.real();
  number.imag();
};

template <class T>
concept LeapSecond = Standard<T> && requires(const T& leap) {
  leap.date().time_since_epoch();
  leap.value().count();
};

/// Copied byte for byte, because it is a number or its author has said so.
template <class T>
concept Bits = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_null_pointer_v<T> ||
               (std::is_class_v<T> && std::is_trivially_copyable_v<T> &&
                (is_standard_bits<T> || StandardBitset<T> || LeapSecond<T> ||
                 (StandardComplex<T> && std::is_arithmetic_v<typename T::value_type>) ||
                 (!Standard<T> && boost::serialization::is_bitwise_serializable<T>::value)));

/// A bitset that checks its iterators keeps a list of them.
template <class T>
concept CheckedBitset = StandardBitset<T> && !std::is_trivially_copyable_v<T>;

template <class T>
concept Container = Standard<T> && requires(T& container) {
  typename T::allocator_type;
  container.clear();
  container.begin();
};

template <class T>
concept ContainerAdaptor = Standard<T> && requires(T& adaptor) {
  typename T::container_type;
  adaptor.pop();
};

template <class T>
concept Path = Standard<T> && requires(const T& path) { path.lexically_normal(); };

/// A `std::chrono::zoned_time` whose zone can be looked up by name. Older libraries lack the template.
template <class T>
concept ZonedTime =
    Standard<T> && requires(const T& time) { T(time.get_time_zone()->name(), time.get_sys_time()); };

/// Points into memory that it does not own.
template <class T>
inline constexpr bool is_view =
    is_instance_of<T, std::basic_string_view> || is_instance_of<T, std::reference_wrapper> ||
    is_instance_of<T, std::initializer_list> || std::is_reference_v<T>;
template <class T, std::size_t N>
inline constexpr bool is_view<std::span<T, N>> = true;

}  // namespace isopool::detail
