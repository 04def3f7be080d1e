// Plays a sandboxed worker, by handing bytes to the program's reader.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string_view>

#include "codec/payload_reader.hpp"
#include "isopool/detail/codec/load_result.hpp"
#include "support/checks.hpp"

namespace isopool::detail {

inline constexpr std::size_t usual_limit = std::size_t{4} << 20;

/// A tuple of numbers is saved as those alone, and so can stand for any bytes.
template <class T>
Payload sent(const T& value) {
  Writer writer;
  save_result(writer, value);
  return writer.finish();
}

template <class T>
T received(const Payload& payload, std::size_t limit = usual_limit) {
  std::optional<T> value;
  load_result<T>(value, *PayloadReader(payload, limit, CopiedAtOnce<T>));
  return std::move(value).value();
}

template <class T>
testing::AssertionResult is_refused(const Payload& payload, std::string_view why,
                                    std::size_t limit = usual_limit) {
  return test::holds<SerializationError>(test::thrown_by([&] { received<T>(payload, limit); }), why);
}

}  // namespace isopool::detail
