// How a stream's values are kept until they are read.
#pragma once

#include <cstddef>
#include <optional>
#include <ranges>
#include <type_traits>

#include "isopool/detail/codec/load_result.hpp"
#include "isopool/stream.hpp"

namespace isopool::detail {

template <class T>
concept OwnsElements = Container<T> && std::ranges::sized_range<const T>;

/// Whether `bytes_of` may miss much.
template <class T>
consteval bool hides_bytes() {
  if constexpr (OwnsElements<T>) {
    return !std::is_trivially_copyable_v<std::ranges::range_value_t<T>>;
  } else {
    return !std::is_trivially_copyable_v<T>;
  }
}

template <class T>
std::size_t bytes_of([[maybe_unused]] const T& value) {
  std::size_t bytes = sizeof(T);
  if constexpr (OwnsElements<T>) {
    using Element = std::ranges::range_value_t<T>;
    if constexpr (OwnsElements<Element>) {
      for (const Element& element : value) bytes += detail::bytes_of(element);
    } else {
      bytes += std::ranges::size(value) * sizeof(Element);
    }
  }
  return bytes;
}

template <class T, bool IsEncoded>
inline constexpr StreamType stream_type{
    .load = [](void* slot,
               Reader& reader) { detail::load_result<T>(*static_cast<std::optional<T>*>(slot), reader); },
    .copies_at_once = CopiedAtOnce<T>};

template <class T>
inline constexpr StreamType stream_type<T, false>{
    .keep =
        [](void* erased, [[maybe_unused]] bool may_move, std::size_t& bytes) {
          T& value = *static_cast<T*>(erased);
          bytes = detail::bytes_of(value);
          const auto destroy = [](void* object) { delete static_cast<T*>(object); };
          if constexpr (Copyable<T>) {
            if (!may_move) return StreamType::Object(new T(std::as_const(value)), destroy);
          }
          return StreamType::Object(new T(std::move(value)), destroy);
        },
    .take =
        [](void* slot, void* object) {
          static_cast<std::optional<T>*>(slot)->emplace(std::move(*static_cast<T*>(object)));
        },
    .hides_bytes = detail::hides_bytes<T>()};

/// The type that a task emits, whose Emitter follows that many other parameters. Void if it has none.
template <class F, std::size_t Skipped>
struct Emitted {
  using type = void;
};
template <class Parameters, std::size_t Skipped>
struct EmittedAt {
  using type = void;
};
template <class First, class... Rest>
struct EmittedAt<TypeList<First, Rest...>, 1> : EmittedAt<TypeList<Rest...>, 0> {};
template <class T, class... Rest>
struct EmittedAt<TypeList<Emitter<T>, Rest...>, 0> {
  using type = T;
};
template <class T, class... Rest>
struct EmittedAt<TypeList<const Emitter<T>&, Rest...>, 0> {
  using type = T;
};
template <class F, std::size_t Skipped>
  requires requires { typename Signature<F>::Parameters; }
struct Emitted<F, Skipped> : EmittedAt<typename Signature<F>::Parameters, Skipped> {};

}  // namespace isopool::detail
