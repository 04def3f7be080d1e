// Codecs for the standard containers and their adaptors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/aggregate_codec.hpp"
#include "isopool/detail/codec/codec.hpp"
#include "isopool/detail/codec/container_nodes.hpp"

namespace isopool::detail {

template <class Range>
concept FlatRow =
    std::contiguous_iterator<decltype(std::declval<Range&>().begin())> && Flat<typename Range::value_type> &&
    std::is_default_constructible_v<typename Range::value_type>;

/// The form of every container, and of the views that stand for one.
template <class Range>
void save_elements(Writer& writer, const Range& range) {
  using Element = typename Range::value_type;
  std::size_t count = 0;
  if constexpr (requires { range.size(); }) {
    count = range.size();
  } else {
    count = static_cast<std::size_t>(std::distance(range.begin(), range.end()));
  }
  writer.write(count);
  if constexpr (FlatRow<Range>) {
    detail::write_flat<Element>(writer, range.data(), count);
  } else {
    for (const auto& element : range) {
      if constexpr (Map<Range>) {
        detail::save_construction(writer, element.first);
        detail::save_construction(writer, element.second);
        detail::save_contents(writer, element.first);
        detail::save_contents(writer, element.second);
      } else {
        detail::save<Element>(writer, element);
      }
    }
  }
}

template <class T>
consteval Traits ordering_traits() {
  // A comparator or hash does not travel, so one with state would silently be lost.
  if constexpr (Unordered<T>) {
    return {
        .lacks_serialize = !std::is_empty_v<typename T::hasher> || !std::is_empty_v<typename T::key_equal>,
        .may_run_user_code = true};
  } else if constexpr (requires { typename T::key_compare; }) {
    return {.lacks_serialize = !std::is_empty_v<typename T::key_compare>, .may_run_user_code = true};
  } else if constexpr (requires { typename T::value_compare; }) {
    return {.lacks_serialize = !std::is_empty_v<typename T::value_compare>, .may_run_user_code = true};
  } else {
    return {};
  }
}

/// About what a deque allocates for its first block and its table.
#ifdef _LIBCPP_VERSION
inline constexpr std::size_t deque_cost = 4224;
#else
inline constexpr std::size_t deque_cost = 640;
#endif

template <Container T>
struct Codec<T> {
  using Element = typename T::value_type;
  using Parts = TypeList<Element>;
  static constexpr Traits traits =
      ordering_traits<T>() | Traits{.may_run_user_code = !Standard<typename T::allocator_type>};

  static void save(Writer& writer, const T& container) {
    save_elements(writer, container);
    if constexpr (Unordered<T>) {
      writer.write(container.max_load_factor());
      writer.write(container.bucket_count());
    }
  }

  static void load(Reader& reader, T& container) {
    auto count = reader.read<std::size_t>();
    asm("" : "+r"(count));  // the compiler must not read it again, from memory that a worker can write
    if (reader.is_sandboxed())
      charge(*reader.budget, container, reader.writes_back ? count : std::max(count, room_of(container)));
    if constexpr (KeepsOwnMembers<Element> && !requires { typename T::key_type; }) {
      if (reader.writes_back && std::cmp_equal(std::distance(container.begin(), container.end()), count)) {
        for (const Element& element : container) detail::fill(reader, element);
        return;
      }
    }
    container.clear();
    if constexpr (FlatRow<T>) {
      load_bits(reader.take(count, sizeof(Element)), container);
      detail::check_if_sandboxed<Element>(reader, container.data(), count);
    } else if constexpr (requires { container.before_begin(); }) {
      auto last = container.before_begin();
      for (std::size_t i = 0; i < count; ++i) {
        last = container.emplace_after(last, *Blank<Element>(reader));
        detail::fill(reader, *last);
      }
    } else if constexpr (Unordered<T>) {
      auto maker = detail::make_node_maker(container);
      std::vector<typename T::node_type> nodes;
      nodes.reserve(count);
      HashCosts costs{reader.budget};
      while (nodes.size() != count) nodes.push_back(load_node(reader, maker, costs.largest_key));
      const float limit = costs.bound_load_factor(reader.read<float>());
      if (limit != container.max_load_factor()) container.max_load_factor(limit);
      detail::link_in_order(container, nodes, reader.read<std::size_t>(), costs);
    } else if constexpr (requires { typename T::key_type; }) {
      auto maker = detail::make_node_maker(container);
      std::size_t largest_key = 0;
      for (std::size_t i = 0; i < count; ++i) {
        auto node = load_node(reader, maker, largest_key);
        detail::link_node(container, container.end(), node);
      }
    } else {
      if constexpr (requires { container.reserve(count); }) container.reserve(count);
      for (std::size_t i = 0; i < count; ++i) {
        if constexpr (std::is_scalar_v<Element>) {
          container.push_back(detail::load<Element>(reader));
        } else {
          detail::fill(reader, container.emplace_back(*Blank<Element>(reader)));
        }
      }
    }
  }

 private:
  /// Counts the elements that a default member initializer has already spent memory and time on.
  static std::size_t room_of(const T& container) {
    if constexpr (requires { container.capacity(); }) {
      return container.capacity() * sizeof(Element) > sizeof(T) ? container.capacity()
                                                                : 0;  // a short string has none
    } else if constexpr (Unordered<T>) {
      return std::max(container.size(), container.bucket_count() / 2);
    } else {
      return static_cast<std::size_t>(std::distance(container.begin(), container.end()));
    }
  }

  /// Charges what the container takes for so many elements, but not what those own.
  static void charge(Budget& budget, [[maybe_unused]] const T& container, std::size_t count) {
    if constexpr (requires { container.capacity(); }) {
      if (count > container.capacity()) budget.charge(1, Budget::block_cost);
      budget.charge(count, sizeof(Element));
    } else if constexpr (std::random_access_iterator<typename T::iterator>) {
      budget.charge(1, deque_cost);
      budget.charge(count, sizeof(Element) + sizeof(Element) / 8);
    } else {
      constexpr std::size_t links = (requires { typename T::key_type; } ? 4 : 2) * sizeof(void*);
      budget.charge(count, sizeof(Element) + links + Budget::block_cost);
    }
  }

  // A key must be complete before it is inserted, yet must not move once Boost has seen it. So it is filled
  // in inside a node, which is then linked in.
  template <class Maker>
  static auto load_node(Reader& reader, Maker& maker, std::size_t& largest_key) {
    const std::size_t before = reader.rest().size();
    const auto note_key = [&] { largest_key = std::max(largest_key, before - reader.rest().size()); };
    Blank<typename T::key_type> key(reader);
    if constexpr (Map<T>) {
      using Mapped = std::remove_const_t<typename T::mapped_type>;
      auto node = maker.extract(maker.emplace_hint(maker.end(), std::move(*key), *Blank<Mapped>(reader)));
      detail::fill(reader, node.key());
      note_key();
      detail::fill(reader, node.mapped());
      return node;
    } else {
      auto node = maker.extract(maker.emplace_hint(maker.end(), std::move(*key)));
      detail::fill(reader, node.value());
      note_key();
      return node;
    }
  }

  static void load_bits(Bytes bytes, T& container) {
    const std::size_t count = bytes.size() / sizeof(Element);
    if (bytes.size() > copy_step(0)) {
      container.reserve(count);
      prepare_to_fill(container.data(), bytes.size());
    }
    if constexpr (std::is_trivially_copy_constructible_v<Element> &&
                  std::is_trivially_move_constructible_v<Element> &&
                  std::is_trivially_copy_assignable_v<Element> &&
                  std::is_trivially_move_assignable_v<Element>) {
      if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(Element) == 0) {
        const auto* const elements = reinterpret_cast<const Element*>(bytes.data());
        const std::size_t step = std::max<std::size_t>(copy_step(bytes.size()) / sizeof(Element), 1);
        for (std::size_t done = 0; done < count; done += step)
          container.insert(container.end(), elements + done, elements + std::min(done + step, count));
        return;
      }
    }
    // In steps that fit the cache, so that resize()'s zeroes never reach memory.
    constexpr std::size_t step = std::max<std::size_t>(copy_step(0) / sizeof(Element), 1);
    for (std::size_t done = 0; done < count; done += step) {
      const std::size_t more = std::min(step, count - done);
      container.resize(done + more);
      copy_bytes(reinterpret_cast<std::byte*>(container.data() + done), bytes.data() + done * sizeof(Element),
                 more * sizeof(Element));
    }
  }
};

template <ContainerAdaptor T>
struct Codec<T> {
  using Inner = typename T::container_type;
  using Parts = TypeList<Inner>;
  static constexpr Traits traits = ordering_traits<T>();

  struct Opener : T {
    static const Inner& inner(const T& adaptor) { return adaptor.*&Opener::c; }
    static Inner& inner(T& adaptor) { return adaptor.*&Opener::c; }
    template <class Self = Opener>
    static auto order(const T& adaptor) {
      return adaptor.*&Self::comp;
    }
  };

  static void save(Writer& writer, const T& adaptor) { detail::save(writer, Opener::inner(adaptor)); }
  static void load(Reader& reader, T& adaptor) {
    Inner& elements = Opener::inner(adaptor);
    detail::fill(reader, elements);
    if constexpr (requires { typename T::value_compare; }) {
      // A priority_queue's members require this order, which a sandboxed worker may not have kept.
      if (reader.is_sandboxed() && !std::is_heap(elements.begin(), elements.end(), Opener::order(adaptor)))
        throw SerializationError("the elements of a priority_queue have arrived out of order");
    }
  }
};

}  // namespace isopool::detail
