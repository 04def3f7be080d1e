// A writable SharedArray on its way to a sandboxed worker and back, which cannot share its memory.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

#include "isopool/detail/codec/codec.hpp"
#include "isopool/detail/codec/container_codecs.hpp"

namespace isopool::detail {

/// A writable array whose elements a sandboxed worker may send.
template <class Array>
concept CopiedBackArray =
    is_instance_of<Array, SharedArray> && !std::is_const_v<typename Array::element_type> &&
    own_traits<Array>.hazard == Hazard::none;

/// It travels as its elements, and is loaded as a new array.
template <class T>
struct ArrayCopy {
  /// The worker calls these two before and after its task.
  void note_start() { at_start.assign(bytes(), bytes() + array.size() * sizeof(T)); }
  void note_end() {
    if (at_start.size() != array.size() * sizeof(T)) return;
    unchanged.resize((array.size() + 7) / 8);
    for (std::size_t i = 0; i != array.size(); ++i) {
      if (std::memcmp(bytes() + i * sizeof(T), &at_start[i * sizeof(T)], sizeof(T)) == 0)
        unchanged[i / 8] |= std::byte{1} << i % 8;
    }
  }

  /// Other threads and tasks may have written the other elements meanwhile, as they can without a sandbox.
  void copy_changes_to(T* elements) const noexcept {
    for (std::size_t i = 0; i != array.size(); ++i) {
      if (i / 8 >= unchanged.size() || (unchanged[i / 8] & std::byte{1} << i % 8) == std::byte{0})
        std::memcpy(static_cast<void*>(elements + i), bytes() + i * sizeof(T), sizeof(T));
    }
  }

  [[nodiscard]] const std::byte* bytes() const noexcept {
    return reinterpret_cast<const std::byte*>(array.data());
  }

  SharedArray<T> array;
  std::vector<std::byte> unchanged{};  // one bit per element
  std::vector<std::byte> at_start{};   // it stays in the worker
};

template <class T>
struct Codec<ArrayCopy<T>> {
  static constexpr Traits traits{.may_run_user_code = true};

  static void save(Writer& writer, const ArrayCopy<T>& copy) {
    writer.write(copy.array.size());
    detail::write_flat<T>(writer, copy.array.data(), copy.array.size());
    detail::save(writer, copy.unchanged);
  }
  static void load(Reader& reader, ArrayCopy<T>& copy) {
    const auto count = reader.read<std::size_t>();
    reader.charge(count, sizeof(T));
    copy.array = SharedArray<T>(count);
    detail::read_flat<T>(reader, copy.array.data(), count);
    detail::fill(reader, copy.unchanged);
  }
};

/// `Calls` for a pool that has turned out to have a sandbox, so that such arrays are copied back.
template <class Calls>
struct InSandbox : Calls {};

}  // namespace isopool::detail
