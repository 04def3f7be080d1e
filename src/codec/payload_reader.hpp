#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

/// Opens a payload that has come from a worker. If that is sandboxed, the reader has a budget, and reads
/// bytes that the worker cannot change any more.
class PayloadReader {
 public:
  /// `result_limit` is zero without a sandbox. A load that `copies_at_once` reads a count, copies the rest to
  /// where it stays, and only checks it there, so it needs no earlier copy. Throws SerializationError.
  PayloadReader(const Payload& payload, std::size_t result_limit, bool copies_at_once = false)
      : reader_(result_limit == 0 ? payload.bytes() : guard(payload, result_limit, copies_at_once),
                payload.attachments()) {
    if (budget_) reader_.budget = &*budget_;
  }

  [[nodiscard]] Reader& operator*() noexcept { return reader_; }

 private:
  [[nodiscard]] Bytes guard(const Payload& payload, std::size_t result_limit, bool copies_at_once);

  std::optional<Budget> budget_;
  std::unique_ptr<std::byte[]> copy_;
  Reader reader_;
};

}  // namespace isopool::detail
