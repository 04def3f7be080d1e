#pragma once

#include <cstddef>
#include <type_traits>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail {

/// Loading it reads a count and copies the rest, so it reads no byte twice.
template <class R>
concept CopiedAtOnce = Container<R> && FlatRow<R>;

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
    const auto depth = reader.read<std::size_t>();
    // A sandboxed worker does not choose the stack. Its value's depth has a limit instead.
    load_with_enough_stack(
        reader.is_sandboxed() ? 0 : depth, [](void* body) { (*static_cast<decltype(load)*>(body))(); },
        &load);
  } else {
    try {
      detail::fill(reader, slot.emplace(*Blank<R>(reader)));
    } catch (...) {
      slot.reset();  // or a failed item would keep all that was loaded of it
      throw;
    }
  }
}

}  // namespace isopool::detail
