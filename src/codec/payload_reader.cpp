#include "codec/payload_reader.hpp"

namespace isopool::detail {

Bytes PayloadReader::guard(const Payload& payload, std::size_t result_limit, bool copies_at_once) {
  const Budget& budget = budget_.emplace(result_limit);
  if (payload.size() > result_limit) budget.throw_spent();
  const Bytes bytes = payload.bytes();
  if (payload.extent() == nullptr || copies_at_once) return bytes;
  copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes.size());
  prepare_to_fill(copy_.get(), bytes.size());
  copy_bytes(copy_.get(), bytes.data(), bytes.size());
  return {copy_.get(), bytes.size()};
}

}  // namespace isopool::detail
