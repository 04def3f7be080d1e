// A writable SharedArray on its way to a sandboxed worker and back, which cannot share its memory.
#pragma once

#include <cstddef>
#include <type_traits>

#include "isopool/detail/codec/codec.hpp"

namespace isopool::detail {

/// A writable array whose elements a sandboxed worker may send.
template <class Array>
concept CopiedBackArray =
    is_instance_of<Array, SharedArray> && !std::is_const_v<typename Array::element_type> &&
    own_traits<Array>.hazard == Hazard::none;

/// It crosses as its elements, and is loaded as a new array.
template <class T>
struct ArrayCopy {
  SharedArray<T> array;
};

template <class T>
struct Codec<ArrayCopy<T>> {
  static constexpr Traits traits{.may_run_user_code = true};

  static void save(Writer& writer, const ArrayCopy<T>& copy) {
    writer.write(copy.array.size());
    detail::write_flat<T>(writer, copy.array.data(), copy.array.size());
  }
  static void load(Reader& reader, ArrayCopy<T>& copy) {
    const auto count = reader.read<std::size_t>();
    reader.charge(count, sizeof(T));
    copy.array = SharedArray<T>(count);
    detail::read_flat<T>(reader, copy.array.data(), count);
  }
};

/// `Calls` for a pool that has turned out to have a sandbox, so that such arrays are copied back.
template <class Calls>
struct InSandbox : Calls {};

}  // namespace isopool::detail
