// Gives the caller's object the value that a worker's copy of it has ended with.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>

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
  return std::ranges::equal(result.bytes(), saved.bytes()) ||
         std::ranges::equal(result.bytes(), load_and_save(*OffStack<T>().get()).bytes());
}

template <class T>
void write_back(T& target, T& value) {
  if constexpr (!NeedsConstruction<T> && (KeepsOwnMembers<T> || !std::is_move_assignable_v<T>)) {
    if (detail::load_over(target, value)) return;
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

}  // namespace isopool::detail
