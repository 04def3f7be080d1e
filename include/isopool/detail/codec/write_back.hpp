// Gives the caller's object the value that a worker's copy of it has ended with.
#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/codec/standard_codecs.hpp"

namespace isopool::detail {

template <class T>
[[nodiscard]] Payload saved_form(const T& value) {
  Writer writer;
  detail::save_contents(writer, value);
  writer.end_value();
  return writer.finish();
}

/// Loads the value into the target, which keeps the members that are not saved. Returns false if that went
/// wrong, because a user's `load()` adds to what it finds.
template <class T>
[[nodiscard]] bool load_over(T& target, const T& value) {
  // The value has been loaded once already, so a worker's bad bytes cannot leave the target half written.
  const Payload saved = detail::saved_form(value);
  const auto load_and_save = [&](T& object) {
    Reader reader(saved.bytes(), saved.attachments());
    reader.writes_back = true;
    detail::fill(reader, object);
    return detail::saved_form(object);
  };
  const Payload result = load_and_save(target);
  // Loading alone may change the bytes, as by reordering a hash table. A fresh object shows how.
  return result.has_bytes_of(saved) || result.has_bytes_of(load_and_save(*OffStack<T>().get()));
}

template <class T>
void write_back(T& target, T& value) {
  if constexpr (!NeedsConstruction<T> && (KeepsOwnMembers<T> || !std::is_move_assignable_v<T>)) {
    if (detail::load_over(target, value)) return;
  }
  // Pointers to the elements then stay valid, as they would on a thread.
  if constexpr ((is_instance_of<T, std::vector> || is_instance_of<T, std::basic_string>) &&
                std::ranges::contiguous_range<T>) {
    if constexpr (std::is_move_assignable_v<typename T::value_type>) {
      if (target.size() == value.size()) return static_cast<void>(std::ranges::move(value, target.begin()));
    }
  }
  if constexpr (std::is_move_assignable_v<T>) {
    target = std::move(value);
  } else {
    // A throw in between would leave the caller with a destroyed object.
    [&]() noexcept {
      std::destroy_at(std::addressof(target));
      std::construct_at(std::addressof(target), std::move(value));
    }();
  }
}

/// What a writable parameter refers to, as it goes to a worker and comes back.
template <Writable Param>
struct WrittenCopy {
  using Plain = std::remove_cvref_t<Param>;
  static constexpr bool is_span = is_writable_span<Plain>;
  using Element = typename std::conditional_t<is_span, Plain, std::span<Plain>>::element_type;
  using Sent = std::conditional_t<is_span, std::span<const Element>, Plain>;
  using Returned = Kept<Sent>;

  /// Returns the task's argument.
  static decltype(auto) get(Passed<Sent> copy) noexcept {
    if constexpr (is_span) {
      return Plain(const_cast<Element*>(copy.data()), copy.size());  // NOLINT(*-const-cast): the task's own
    } else {
      return static_cast<Plain&>(copy);
    }
  }
  /// Returns what the task has made of that.
  static decltype(auto) written(Passed<Sent> copy) {
    if constexpr (is_span) {
      return Returned(std::make_move_iterator(get(copy).begin()), std::make_move_iterator(get(copy).end()));
    } else {
      return std::move(copy);
    }
  }

  /// There is one target unless the parameter is a span.
  template <class Target>
  static void write_back(std::span<Target> targets, Returned& value) {
    if constexpr (!is_span) {
      detail::write_back<Plain>(targets.front(), value);
    } else if (value.size() != targets.size()) {
      throw SerializationError("a span has come back with another size");
    } else if constexpr (std::is_same_v<Element, bool>) {
      std::ranges::transform(value, targets.begin(), [](unsigned char byte) { return byte != 0; });
    } else if constexpr (Verbatim<Element> && std::is_move_assignable_v<Element>) {
      std::ranges::move(value, targets.begin());
    } else {
      for (std::size_t i = 0; i != targets.size(); ++i) detail::write_back(targets[i], value[i]);
    }
  }
};

}  // namespace isopool::detail
