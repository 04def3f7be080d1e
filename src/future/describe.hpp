// Words for error messages.
#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

namespace isopool::detail {

/// Its `what()`, or as much as can be said of something else that was thrown.
[[nodiscard]] std::string describe(const std::exception_ptr& error);

/// Such as "100 ms".
[[nodiscard]] std::string describe(std::chrono::nanoseconds span);

/// At most that many from its end, and not from the middle of a UTF-8 character.
[[nodiscard]] std::string_view last_bytes(std::string_view text, std::size_t most) noexcept;

enum class LineBreaks : bool { escaped, kept };
/// Writes each byte that is not printable ASCII as in "\x1b", so that a worker's text cannot steer a
/// terminal.
[[nodiscard]] std::string escaped(std::string_view text, LineBreaks line_breaks = LineBreaks::escaped);

}  // namespace isopool::detail
