// The exceptions that every process knows without registration: the standard ones and isopool's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <typeinfo>

#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/rebuilt_exception.hpp"

namespace isopool::detail {

[[nodiscard]] bool is_known_exception(const std::type_info& type) noexcept;

/// How much of an exception is of a known type. Having only `std::exception` as a base counts as none.
enum class StandardPart : std::uint8_t { none, base, whole };

/// Writes enough to rebuild the exception, or its nearest known base. Null stands for something thrown
/// that is no std::exception.
StandardPart save_standard_part(Writer& writer, const std::exception* exception);

/// The bytes of text that an exception may still have. What is longer is cut.
class TextAllowance {
 public:
  static constexpr std::size_t unlimited = SIZE_MAX;

  explicit TextAllowance(std::size_t bytes) noexcept : left_(bytes) {}

  /// Loads a string or a path, and keeps at most `most` bytes.
  [[nodiscard]] std::string load(Reader& reader, std::size_t most = unlimited);

 private:
  std::size_t left_;
};

/// If the type was not a known one itself, the result is also a RemoteException of `parts.remote_type`.
[[nodiscard]] std::exception_ptr load_standard_part(Reader& reader, ExceptionParts parts,
                                                    TextAllowance& text);

}  // namespace isopool::detail
