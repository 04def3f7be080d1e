// Values that cross as their bytes, to and from a sandbox. Padding must not carry the program's memory out,
// and not every pattern of bits that comes back is a value.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/traits.hpp"
#include "isopool/detail/types/bit_fields.hpp"

namespace isopool::detail {

/// Says of a type that is some elements in a row, or a wrapper of one, what those are.
template <class T>
struct RowOf {};
template <class T, std::size_t N>
struct ElementsInRow {
  using Element = std::remove_const_t<T>;
  static constexpr std::size_t count = N;
};
template <class T, std::size_t N>
struct RowOf<T[N]> : ElementsInRow<T, N> {};
template <class T, std::size_t N>
struct RowOf<std::array<T, N>> : ElementsInRow<T, N> {};
template <class Rep, class Period>
struct RowOf<std::chrono::duration<Rep, Period>> : ElementsInRow<Rep, 1> {};
template <class Clock, class Duration>
struct RowOf<std::chrono::time_point<Clock, Duration>> : ElementsInRow<Duration, 1> {};
template <StandardComplex T>
struct RowOf<T> : ElementsInRow<typename T::value_type, 2> {};

template <class T>
concept IsRow = requires { RowOf<T>::count; };

/// The bytes of a value that has no parts, without the padding after them.
template <class T>
consteval std::size_t value_size() {
  if constexpr (std::is_empty_v<T> || std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_same_v<T, long double>) {
    return std::numeric_limits<long double>::digits == 64 ? 10 : sizeof(T);
  } else if constexpr (OneOf<T, std::chrono::year_month, std::chrono::year_month_day_last>) {
    return sizeof(std::chrono::year) + sizeof(std::chrono::month);
  } else if constexpr (std::is_same_v<T, std::chrono::year_month_weekday>) {
    return sizeof(std::chrono::year) + sizeof(std::chrono::month) + sizeof(std::chrono::weekday_indexed);
  } else {
    return sizeof(T);
  }
}

/// Of the flat types, one that is taken apart.
template <class T>
concept HasMembers = !IsRow<T> && !Bits<T> && !std::is_empty_v<T>;

template <class T>
consteval bool has_padding() {
  if constexpr (IsRow<T>) {
    return RowOf<T>::count == 0 || detail::has_padding<typename RowOf<T>::Element>();
  } else if constexpr (HasMembers<T>) {
    return has_bit_fields<T> || []<class... Members>(TypeList<Members...>) {
      return (sizeof(Members) + ... + 0) != sizeof(T) ||
             (detail::has_padding<std::remove_const_t<Members>>() || ...);
    }(MemberTypes<T>());
  } else {
    return detail::value_size<T>() != sizeof(T);
  }
}

/// Copies all but the padding. Neither place need be aligned.
template <class T>
void copy_data(std::byte* to, const std::byte* from) {
  if constexpr (!detail::has_padding<T>()) {
    std::memcpy(to, from, sizeof(T));
  } else if constexpr (IsRow<T>) {
    using Element = typename RowOf<T>::Element;
    for (std::size_t offset = 0; offset != RowOf<T>::count * sizeof(Element); offset += sizeof(Element))
      detail::copy_data<Element>(to + offset, from + offset);
  } else if constexpr (HasMembers<T>) {
    if constexpr (has_bit_fields<T>) {
      detail::for_each_bit_field_run<T>([&](std::size_t offset, std::size_t size) {
        std::memcpy(to + offset, from + offset, size);
        detail::clear_unused_bits<T>(to + offset, offset, size);
      });
    }
    detail::for_each_offset<T>(
        [&]<class Member>(std::type_identity<Member>, std::size_t offset) {
          detail::copy_data<Member>(to + offset, from + offset);
        },
        [] {});
  } else if constexpr (detail::value_size<T>() != 0) {
    std::memcpy(to, from, detail::value_size<T>());
  }
}

template <class T>
void copy_with_zero_padding(std::byte* to, const void* from, std::size_t count) {
  for (std::size_t offset = 0; offset != count * sizeof(T); offset += sizeof(T)) {
    std::memset(to + offset, 0, sizeof(T));
    detail::copy_data<T>(to + offset, static_cast<const std::byte*>(from) + offset);
  }
}

template <class T>
void write_flat(Writer& writer, const void* values, std::size_t count = 1) {
  if constexpr (detail::has_padding<T>()) {
    if (writer.clears_padding()) {
      writer.reserve(count * sizeof(T));
      return detail::copy_with_zero_padding<T>(writer.extend(count * sizeof(T)), values, count);
    }
  }
  writer.write(values, count * sizeof(T));
}

/// Whether some pattern of bits is no value of it.
template <class T>
consteval bool needs_check() {
  if constexpr (IsRow<T>) {
    return detail::needs_check<typename RowOf<T>::Element>();
  } else if constexpr (HasMembers<T>) {
    return []<class... Members>(TypeList<Members...>) {
      return (detail::needs_check<std::remove_const_t<Members>>() || ...);
    }(MemberTypes<T>());
  } else {
    return BoolLike<T> || (StandardBitset<T> && !std::is_empty_v<T>);
  }
}

/// Throws SerializationError if any bit is set from that one on.
void check_unused_bits(Bytes bitset, std::size_t used);

template <class T>
void check_bytes([[maybe_unused]] std::byte* value) {
  if constexpr (!detail::needs_check<T>()) {
    return;
  } else if constexpr (IsRow<T>) {
    using Element = typename RowOf<T>::Element;
    for (std::size_t offset = 0; offset != RowOf<T>::count * sizeof(Element); offset += sizeof(Element))
      detail::check_bytes<Element>(value + offset);
  } else if constexpr (HasMembers<T>) {
    // The spare bits of a wide bool cannot be told from padding, so they are cleared and not refused.
    if constexpr (has_bit_fields<T>) {
      detail::for_each_bit_field_run<T>([&](std::size_t offset, std::size_t size) {
        detail::clear_unused_bits<T>(value + offset, offset, size);
      });
    }
    detail::for_each_offset<T>(
        [&]<class Member>(std::type_identity<Member>, std::size_t offset) {
          detail::check_bytes<Member>(value + offset);
        },
        [] {});
  } else if constexpr (BoolLike<T>) {
    if (*value > std::byte{1}) throw_bad_bool();
  } else {
    check_unused_bits({value, sizeof(T)}, BitsetSize<T>::value);
  }
}

/// A CheckElements. It looks at the program's copy, which the worker cannot change afterwards.
template <class T>
void check_elements(void* elements, std::size_t count) {
  asm volatile("" : "+r"(elements) : : "memory");  // or the compiler might assume what is to be checked
  for (std::size_t i = 0; i != count; ++i)
    detail::check_bytes<T>(static_cast<std::byte*>(elements) + i * sizeof(T));
}

/// Other pools check nothing here, since a task may return a struct with a bool that it has never set.
template <class T>
void check_if_sandboxed([[maybe_unused]] const Reader& reader, [[maybe_unused]] void* values,
                        [[maybe_unused]] std::size_t count) {
  if constexpr (detail::needs_check<T>()) {
    if (reader.is_sandboxed()) detail::check_elements<T>(values, count);
  }
}

template <class T>
void read_flat(Reader& reader, void* values, std::size_t count = 1) {
  reader.read(values, count * sizeof(T));
  detail::check_if_sandboxed<T>(reader, values, count);
}

/// Why a sandboxed worker may not send any bytes for a T, which may be any trivially copyable type.
template <class T>
consteval Hazard hazard_of_bytes() {
  if constexpr (std::is_volatile_v<T> || std::is_reference_v<T>) {
    return Hazard::opaque_bytes;
  } else if constexpr (IsRow<T>) {
    return detail::hazard_of_bytes<typename RowOf<T>::Element>();
  } else if constexpr (std::is_enum_v<T>) {
    return requires { T{std::underlying_type_t<T>()}; } ? Hazard::none : Hazard::loose_enum;
  } else if constexpr (Bits<T> || std::is_empty_v<T>) {
    // An hh_mm_ss keeps a bool to itself.
    const bool is_hidden = std::is_class_v<T> && !std::is_empty_v<T> &&
                           (!Standard<T> || is_instance_of<T, std::chrono::hh_mm_ss>);
    return is_hidden ? Hazard::opaque_bytes : Hazard::none;
  } else if constexpr (SurelyComesApart<T>) {
    return []<class... Members>(TypeList<Members...>) {
      return std::max({Hazard::none, detail::hazard_of_bytes<std::remove_const_t<Members>>()...});
    }(MemberTypes<T>());
  } else {
    return Hazard::opaque_bytes;
  }
}

}  // namespace isopool::detail
