// Fills sets and maps from nodes that were loaded apart, in the order in which they were sent.
#pragma once

#include <algorithm>
#include <boost/archive/binary_iarchive.hpp>
#include <boost/serialization/collection_size_type.hpp>
#include <boost/serialization/detail/stack_constructor.hpp>
#include <boost/serialization/item_version_type.hpp>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/budget.hpp"
#include "isopool/detail/codec/has_serialize.hpp"
#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

template <class T>
concept Map = Container<T> && requires { typename T::mapped_type; };

template <class T>
concept Unordered = Container<T> && requires { typename T::hasher; };

/// Stands in for the hash of a key that is not filled in yet.
template <bool NoExcept>
struct BlankHash {
  template <class Key>
  std::size_t operator()(const Key& /*key*/) const noexcept(NoExcept) {
    return 0;
  }
};

/// An unordered container with the same nodes as a T, which does not look at a lone key.
template <class T>
struct NodeMaker;
template <template <class...> class Set, class Key, class Hash, class Equal, class Allocator>
  requires(!requires { typename Set<Key, Hash, Equal, Allocator>::mapped_type; })
struct NodeMaker<Set<Key, Hash, Equal, Allocator>> {
  template <bool NoExcept>
  using With = Set<Key, BlankHash<NoExcept>, Equal, Allocator>;
};
template <template <class...> class Table, class Key, class Mapped, class Hash, class Equal, class Allocator>
struct NodeMaker<Table<Key, Mapped, Hash, Equal, Allocator>> {
  template <bool NoExcept>
  using With = Table<Key, Mapped, BlankHash<NoExcept>, Equal, Allocator>;
};

template <class T>
auto make_node_maker(const T& container) {
  if constexpr (Unordered<T>) {
    // Whether a libstdc++ node has room for its hash depends on the hash function.
    using Uncached = typename NodeMaker<T>::template With<true>;
    constexpr bool fits = std::is_same_v<typename Uncached::node_type, typename T::node_type>;
    return typename NodeMaker<T>::template With<fits>(container.get_allocator());
  } else {
    return T(container.get_allocator());
  }
}

/// A node that was turned away would be freed, under any pointers to it. So that is an error.
template <class T>
auto link_node(T& container, typename T::const_iterator hint, typename T::node_type& node) {
  const std::size_t size = container.size();
  const auto linked = container.insert(hint, std::move(node));
  if (container.size() == size) {
    throw SerializationError(
        "two keys of a set or map arrived equal; their serialize() must name all that the comparison reads");
  }
  return linked;
}

template <Unordered T>
const auto& key_in(const typename T::node_type& node) {
  if constexpr (Map<T>) {
    return node.key();
  } else {
    return node.value();
  }
}

// A standard library puts a new node in front of its bucket, and a new bucket in front of all others. These
// are the exceptions: nodes that `appends` to the one before, if they are inserted with the hint.
#ifdef _LIBCPP_VERSION
template <Unordered T, class Key>
bool appends(const T& container, const Key& before, const Key& key) {
  return !requires { typename T::insert_return_type; } && container.bucket(before) == container.bucket(key);
}
inline constexpr bool appends_at_hint = false;
#else
template <Unordered T, class Key>
bool appends(const T& container, const Key& before, const Key& key) {
  return !requires { typename T::insert_return_type; } && container.key_eq()(before, key);
}
inline constexpr bool appends_at_hint = true;
#endif

/// Charges for a hash table whose keys and shape a sandboxed worker has chosen. Without a budget it does
/// nothing.
struct HashCosts {
  /// Chance hardly ever makes a longer chain, and so few steps for each key keep the time linear.
  static constexpr std::size_t free_steps = 16;

  /// With a tiny one, the program's next insertion would allocate without bound.
  [[nodiscard]] float bound_load_factor(float factor) const noexcept {
    constexpr float least = 0.125F;
    constexpr float most = 16.0F;
    if (budget == nullptr) return factor;
    return factor >= least ? std::min(factor, most) : least;
  }
  /// A step along a chain may compare or hash any key.
  void charge_steps(std::size_t steps) const { budget->charge(steps, sizeof(void*) + largest_key / 8); }

  Budget* budget = nullptr;
  std::size_t largest_key = 0;  // in encoded bytes
};

/// Fills an empty container so that it iterates in the order of `nodes`, which is that of a container with so
/// many buckets.
template <Unordered T>
void link_in_order(T& container, std::vector<typename T::node_type>& nodes, std::size_t bucket_count,
                   const HashCosts& costs = {}) {
  if (costs.budget != nullptr) costs.budget->charge(bucket_count, sizeof(void*));
  if (bucket_count == 0 && !nodes.empty()) bucket_count = 1;
  // Growing would shuffle the nodes, and the sender may have lowered its limit after it was filled.
  const float limit = container.max_load_factor();
  constexpr std::size_t fewest_planned = 11;  // libstdc++ makes room for so many at the first insertion
  const float load = static_cast<float>(std::max(nodes.size(), fewest_planned)) /
                     static_cast<float>(bucket_count != 0 ? bucket_count : 1);
  // libc++ lowers a limit only as far as the load, and rounding can then make the last insertion grow the
  // table.
  const bool is_full = load >= limit;
  if (is_full) container.max_load_factor(2 * load);
  if (container.bucket_count() != bucket_count) container.rehash(bucket_count);

  for (std::size_t end = nodes.size(), begin = 0; end != 0; end = begin) {
    begin = end - 1;
    while (begin != 0 && detail::appends(container, key_in<T>(nodes[begin - 1]), key_in<T>(nodes[begin])))
      --begin;
    typename T::const_iterator hint = container.end();
    for (std::size_t i = begin; i != end; ++i) {
      if (costs.budget != nullptr && appends_at_hint && i != begin) {
        if (i - begin > HashCosts::free_steps) costs.charge_steps(1);
      } else if (costs.budget != nullptr && !container.empty()) {
        const std::size_t chain = container.bucket_size(container.bucket(key_in<T>(nodes[i])));
        if (chain > HashCosts::free_steps) costs.charge_steps(chain);
      }
      const auto linked = detail::link_node(container, hint, nodes[i]);
      if (appends_at_hint) hint = linked;
    }
  }
  if (is_full) container.max_load_factor(limit);
}

}  // namespace isopool::detail

namespace boost::serialization {

/// Loads an unordered container that a serialize() names, from the format that Boost has saved it in. Boost's
/// own code reverses the order. This is preferred to it for taking the version without a conversion.
template <class Archive, isopool::detail::Unordered T>
  requires(std::is_same_v<Archive, archive::binary_iarchive> && isopool::detail::HasSerialize<T>)
void serialize(Archive& archive, T& container, const version_type& /*version*/) {
  collection_size_type count;
  collection_size_type bucket_count;
  item_version_type item_version(0);
  archive >> count >> bucket_count;
  if (const auto format = archive.get_library_version(); format > 3) archive >> item_version;

  container.clear();
  std::vector<typename T::node_type> nodes;
  while (nodes.size() != std::as_const(count)) {
    detail::stack_construct<Archive, typename T::value_type> item(archive, std::as_const(item_version));
    archive >> item.reference();
    const auto made = container.emplace_hint(container.end(), std::move(item.reference()));
    if constexpr (isopool::detail::Map<T>) {
      archive.reset_object_address(&made->second, &item.reference().second);
    } else {
      archive.reset_object_address(&*made, &item.reference());
    }
    nodes.push_back(container.extract(made));
  }
  isopool::detail::link_in_order(container, nodes, std::as_const(bucket_count));
}

}  // namespace boost::serialization
