#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace isopool::test {

template <class T, template <class...> class Template>
inline constexpr bool instance_of = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool instance_of<Template<Arguments...>, Template> = true;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

// Values of the standard types in any nesting. Equal seeds give equal values.
class RandomValues {
 public:
  explicit RandomValues(std::uint64_t seed) : engine_(seed) {}

  template <class T>
  T make() {
    if constexpr (std::is_same_v<T, bool>) {
      return below(2) == 1;
    } else if constexpr (std::is_same_v<T, long double>) {
      return static_cast<long double>(bits()) / 3;
    } else if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<T>(
          static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(bits()));
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(make<std::underlying_type_t<T>>());
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(bits());
    } else if constexpr (instance_of<T, std::chrono::duration>) {
      return T(make<typename T::rep>());
    } else if constexpr (instance_of<T, std::chrono::time_point>) {
      return T(make<typename T::duration>());
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      return T(make<std::string>());
    } else if constexpr (instance_of<T, std::optional>) {
      return below(4) == 0 ? T() : T(std::in_place, make<typename T::value_type>());
    } else if constexpr (instance_of<T, std::unique_ptr>) {
      using Element = typename T::element_type;
      return below(4) == 0 ? T() : std::make_unique<Element>(make<Element>());
    } else if constexpr (instance_of<T, std::variant>) {
      return make_alternative<T>(below(std::variant_size_v<T>));
    } else if constexpr (TupleLike<T>) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return T{make<std::remove_const_t<std::tuple_element_t<I, T>>>()...};
      }(std::make_index_sequence<std::tuple_size_v<T>>());
    } else if constexpr (std::ranges::range<T>) {
      return make_container<T>();
    } else if constexpr (std::is_empty_v<T>) {
      return T();
    } else {
      return T::random(*this);
    }
  }

 private:
  std::size_t below(std::size_t bound) { return engine_() % bound; }

  // Favours the edges: zero, all ones, and the sign bit alone.
  std::uint64_t bits() {
    constexpr std::array<std::uint64_t, 4> edges{0, ~0ULL, 1ULL << 31, 1ULL << 63};
    return below(4) == 0 ? edges[below(edges.size())] : engine_();
  }

  template <class Variant, std::size_t I = 0>
  Variant make_alternative(std::size_t index) {
    if constexpr (I + 1 < std::variant_size_v<Variant>) {
      if (index != I) return make_alternative<Variant, I + 1>(index);
    }
    return Variant(std::in_place_index<I>, make<std::variant_alternative_t<I, Variant>>());
  }

  template <class Container>
  Container make_container() {
    using Element = typename Container::value_type;
    Container container;
    for (std::size_t left = below(std::is_arithmetic_v<Element> ? 70 : 5); left > 0; --left) {
      if constexpr (requires { typename Container::key_type; }) {
        container.insert(make<Element>());
      } else if constexpr (requires { container.before_begin(); }) {
        container.push_front(make<Element>());
      } else {
        container.push_back(make<Element>());
      }
    }
    return container;
  }

  std::mt19937_64 engine_;
};

// Equality that looks through unique_ptr, and takes floating-point values bit by bit (NaN, -0).
template <class T>
bool identical(const T& a, const T& b) {
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    using Bytes = std::array<unsigned char, sizeof(T)>;
    return std::bit_cast<Bytes>(a) == std::bit_cast<Bytes>(b);
  } else if constexpr (instance_of<T, std::chrono::duration>) {
    return identical(a.count(), b.count());
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    return a.native() == b.native();
  } else if constexpr (instance_of<T, std::optional> || instance_of<T, std::unique_ptr>) {
    return a && b ? identical(*a, *b) : !a && !b;
  } else if constexpr (instance_of<T, std::variant>) {
    return a.index() == b.index() && [&]<std::size_t... I>(std::index_sequence<I...>) {
      return ((a.index() != I || identical(std::get<I>(a), std::get<I>(b))) && ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (TupleLike<T>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return (identical(std::get<I>(a), std::get<I>(b)) && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (std::ranges::range<T> && !requires { typename T::hasher; }) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), identical<typename T::value_type>);
  } else {
    return a == b;
  }
}

}  // namespace isopool::test
