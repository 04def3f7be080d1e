// Codecs for the standard types other than containers. This header brings in all the codecs.
#pragma once

#include <algorithm>
#include <boost/serialization/unique_ptr.hpp>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>

#include "isopool/detail/codec/aggregate_codec.hpp"
#include "isopool/detail/codec/codec.hpp"
#include "isopool/detail/codec/container_codecs.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

template <Path T>
struct Codec<T> {
  static constexpr Traits traits{};

  static void save(Writer& writer, const T& path) { detail::save(writer, path.native()); }
  static void load(Reader& reader, T& path) {
    auto text = detail::load<typename T::string_type>(reader);
    if (reader.is_sandboxed()) {
      // A path may keep each of its components as a path too, in a list that has room to grow.
      const auto separators = static_cast<std::size_t>(std::ranges::count(text, T::preferred_separator));
      reader.charge(separators + 1, 2 * sizeof(T) + Budget::block_cost);
      reader.charge(text.size(), 1);
    }
    path = std::move(text);
  }
};

template <CheckedBitset T>
struct Codec<T> {
  static constexpr Traits traits{};

  static void save(Writer& writer, const T& bits) { detail::save(writer, bits.to_string()); }
  static void load(Reader& reader, T& bits) { bits = T(detail::load<std::string>(reader)); }
};

/// Holds a pointer into its process's table of zones, so the zone travels by name.
template <ZonedTime T>
struct Codec<T> {
  using Time = decltype(std::declval<const T&>().get_sys_time());
  using Parts = TypeList<Time>;
  static constexpr Traits traits{.may_run_user_code = true};

  static void save(Writer& writer, const T& time) {
    detail::save(writer, std::string(time.get_time_zone()->name()));
    detail::save(writer, time.get_sys_time());
  }
  static void load(Reader& reader, T& time) {
    const auto zone = detail::load<std::string>(reader);
    time = T(std::string_view(zone), detail::load<Time>(reader));
  }
};

/// One that counts in a class, which decides how it crosses.
template <class Rep, class Period>
  requires(!std::is_arithmetic_v<Rep>)
struct Codec<std::chrono::duration<Rep, Period>> {
  using Duration = std::chrono::duration<Rep, Period>;
  using Parts = TypeList<Rep>;
  static constexpr Traits traits{};

  static void save(Writer& writer, const Duration& duration) { detail::save(writer, duration.count()); }
  static void load(Reader& reader, Duration& duration) { duration = Duration(detail::load<Rep>(reader)); }
};

template <class Clock, class Duration>
  requires(!is_standard_bits<Duration>)
struct Codec<std::chrono::time_point<Clock, Duration>> {
  using Time = std::chrono::time_point<Clock, Duration>;
  using Parts = TypeList<Duration>;
  static constexpr Traits traits{};

  static void save(Writer& writer, const Time& time) { detail::save(writer, time.time_since_epoch()); }
  static void load(Reader& reader, Time& time) { time = Time(detail::load<Duration>(reader)); }
};

template <class T, class... Elements>
struct ProductCodec {
  using Parts = TypeList<Elements...>;
  static constexpr Traits traits{};
  static constexpr bool part_needs_construction = (NeedsConstruction<std::remove_const_t<Elements>> || ...);

  static void save(Writer& writer, const T& value) {
    std::apply([&](const Elements&... parts) { (detail::save_contents(writer, parts), ...); }, value);
  }
  static void load(Reader& reader, T& value) {
    std::apply([&](const Elements&... parts) { (detail::fill(reader, parts), ...); }, value);
  }
  static void save_construction(Writer& writer, const T& value) {
    std::apply([&](const Elements&... parts) { (detail::save_construction(writer, parts), ...); }, value);
  }
  // Braces fix the order of evaluation.
  static void construct(Reader& reader, T* place) {
    ::new (static_cast<void*>(place)) T{*Blank<std::remove_const_t<Elements>>(reader)...};
  }
};

template <class First, class Second>
struct Codec<std::pair<First, Second>> : ProductCodec<std::pair<First, Second>, First, Second> {};

template <class... Parts>
struct Codec<std::tuple<Parts...>> : ProductCodec<std::tuple<Parts...>, Parts...> {};

template <class T>
struct Codec<std::optional<T>> {
  using Parts = TypeList<T>;
  static constexpr Traits traits{};

  static void save(Writer& writer, const std::optional<T>& optional) {
    writer.write(optional.has_value());
    if (optional) detail::save(writer, *optional);
  }
  static void load(Reader& reader, std::optional<T>& optional) {
    if (!reader.read<bool>()) return optional.reset();
    if constexpr (KeepsOwnMembers<std::remove_const_t<T>>) {
      if (reader.writes_back && optional) return detail::fill(reader, *optional);
    }
    detail::fill(reader, optional.emplace(*Blank<std::remove_const_t<T>>(reader)));
  }
};

template <class T>
  requires(!std::is_array_v<T>)
struct Codec<std::unique_ptr<T>> {
  using Parts = TypeList<T>;
  static constexpr Traits traits{};

  static void save(Writer& writer, const std::unique_ptr<T>& pointer) {
    if constexpr (is_left_to_boost()) {
      check_alive<BoostSaver<Pointee>>();
      const Pointee* const raw = pointer.get();
      writer.archive() << raw;
    } else {
      writer.write(pointer != nullptr);
      if (!pointer) return;
      if constexpr (DirectTarget<Pointee>) {
        if (writer.expects_pointers() && save_as_pointer(writer, pointer_target<Pointee>, pointer.get()))
          return;
      }
      detail::save(writer, *pointer);
    }
  }
  static void load(Reader& reader, std::unique_ptr<T>& pointer) {
    pointer.reset();
    if constexpr (is_left_to_boost()) {
      check_alive<BoostLoader<Pointee>>();
      Pointee* raw = nullptr;
      reader.archive() >> raw;
      pointer.reset(raw);
    } else if (reader.read<bool>()) {
      if constexpr (DirectTarget<Pointee>) {
        void* raw = nullptr;
        if (reader.expects_pointers() && load_as_pointer(reader, pointer_target<Pointee>, raw)) {
          return pointer.reset(static_cast<Pointee*>(raw));
        }
      }
      reader.charge(1, sizeof(Pointee) + Budget::block_cost);
      pointer.reset(make_blank(reader));
      detail::fill(reader, *pointer);
    }
  }

 private:
  using Pointee = std::remove_const_t<T>;

  static Pointee* make_blank([[maybe_unused]] Reader& reader) {
    if constexpr (!NeedsConstruction<Pointee>) {
      return new Pointee();
    } else if constexpr (requires { Pointee::operator new(sizeof(Pointee)); }) {
      return new Pointee(*Blank<Pointee>(reader));
    } else {
      // In place, since it may not be movable.
      const auto deallocate = [](Pointee* unused) { std::allocator<Pointee>().deallocate(unused, 1); };
      std::unique_ptr<Pointee, decltype(deallocate)> memory(std::allocator<Pointee>().allocate(1),
                                                            deallocate);
      detail::construct(reader, memory.get());
      return memory.release();
    }
  }

  // Only Boost knows the exported classes that may stand behind a polymorphic one, and whether a raw pointer
  // to this object came before its owner. But it allocates without regard to alignment.
  static consteval bool is_left_to_boost() {
    if constexpr (!own_traits<Pointee>.uses_archive) {
      return false;
    } else {
      return std::is_polymorphic_v<Pointee> ||
             (alignof(Pointee) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__ &&
              boost::serialization::implementation_level<Pointee>::value >=
                  boost::serialization::object_class_info &&
              boost::serialization::tracking_level<Pointee>::value != boost::serialization::track_never);
    }
  }
};

template <class... Alternatives>
struct Codec<std::variant<Alternatives...>> {
  using Variant = std::variant<Alternatives...>;
  using Parts = TypeList<Alternatives...>;
  static constexpr Traits traits{};
  // Otherwise construct() has chosen the alternative already.
  static constexpr bool starts_as_first = std::is_default_constructible_v<Variant>;

  static void save(Writer& writer, const Variant& variant) {
    if constexpr (starts_as_first) save_construction(writer, variant);
    std::visit([&](const auto& held) { detail::save_contents(writer, held); }, variant);
  }
  static void load(Reader& reader, Variant& variant) {
    if constexpr (starts_as_first) {
      choose(reader, [&]<std::size_t I>(std::in_place_index_t<I>, auto&& held) {
        variant.template emplace<I>(std::forward<decltype(held)>(held));
      });
    }
    std::visit([&](const auto& held) { detail::fill(reader, held); }, variant);
  }
  static void save_construction(Writer& writer, const Variant& variant) {
    writer.write(variant.index());
    std::visit([&](const auto& held) { detail::save_construction(writer, held); }, variant);
  }
  static void construct(Reader& reader, Variant* place) {
    choose(reader, [&](auto index, auto&& held) {
      ::new (static_cast<void*>(place)) Variant(index, std::forward<decltype(held)>(held));
    });
  }

 private:
  template <class Use>
  static void choose(Reader& reader, Use use) {
    choose_from<0>(reader, use, reader.read<std::size_t>());
  }
  template <std::size_t I, class Use>
  static void choose_from(Reader& reader, Use& use, std::size_t index) {
    if constexpr (I == sizeof...(Alternatives)) {
      throw SerializationError("a variant's index is out of range");
    } else {
      if (index != I) return choose_from<I + 1>(reader, use, index);
      use(std::in_place_index<I>,
          *Blank<std::remove_const_t<std::variant_alternative_t<I, Variant>>>(reader));
    }
  }
};

}  // namespace isopool::detail
