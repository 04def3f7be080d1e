#pragma once

#include <cstddef>
#include <type_traits>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail {

/// Loads what `save_result` wrote. The slot is an optional, or like one.
template <class R>
void load_result(auto& slot, Reader& reader) {
  if constexpr (std::is_void_v<R>) {
    slot.emplace();
  } else if constexpr (MayBeDeep<R>) {
    auto load = [&] {
      try {
        detail::fill(reader, slot.emplace(*Blank<R>(reader)));
        reader.end_value();
      } catch (...) {
        reader.end_value();
        slot.reset();  // while there is the stack for it
        throw;
      }
    };
    load_with_enough_stack(
        reader.read<std::size_t>(), [](void* body) { (*static_cast<decltype(load)*>(body))(); }, &load);
  } else {
    detail::fill(reader, slot.emplace(*Blank<R>(reader)));
  }
}

}  // namespace isopool::detail
