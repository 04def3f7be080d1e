// Gives the caller's object the value that a worker's copy of it has ended with.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/standard_codecs.hpp"

namespace isopool::detail {

template <class T>
void write_back(T& target, T& value) {
  if constexpr (!NeedsConstruction<T> && (KeepsOwnMembers<T> || !std::is_move_assignable_v<T>)) {
    // The value has been loaded once already, so a worker's bad bytes cannot leave the target half written.
    Writer writer;
    detail::save_contents(writer, value);
    writer.end_value();
    const Payload saved = writer.finish();
    Reader reader(saved.bytes(), saved.attachments());
    reader.writes_back = true;
    detail::fill(reader, target);
  } else if constexpr (std::is_move_assignable_v<T>) {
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
