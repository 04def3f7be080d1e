// What the queues carry. A payload appears as the names of its arrays, then its bytes or their place in the
// heap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "channel/word.hpp"
#include "heap/heap.hpp"
#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/task_ref.hpp"
#include "isopool/timeout.hpp"

namespace isopool::detail {

/// An attachment as the queues list it.
class ArrayName {
 public:
  ArrayName() = default;
  explicit ArrayName(const Attachment& attachment) noexcept
      : offset_(attachment.extent->region.offset),
        size_and_access_(attachment.extent->region.size | (attachment.writable ? writable_bit : 0)) {}

  [[nodiscard]] Region region() const noexcept { return {offset_, size_and_access_ & ~writable_bit}; }
  [[nodiscard]] bool writable() const noexcept { return (size_and_access_ & writable_bit) != 0; }

 private:
  static constexpr std::uint64_t writable_bit = 1;

  std::uint64_t offset_ = 0;
  std::uint64_t size_and_access_ = 0;
};

/// In bytes, with room to spare for headers.
inline constexpr std::size_t largest_record = inline_limit + attachment_limit * sizeof(ArrayName) + 1024;

/// Some bytes of a payload.
struct Range {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Names of arrays, as they lie in a record.
class ArrayNames {
 public:
  ArrayNames() = default;
  explicit ArrayNames(Bytes bytes) noexcept : bytes_(bytes) {}

  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size() / sizeof(ArrayName); }
  [[nodiscard]] ArrayName operator[](std::size_t index) const {
    return Reader(bytes_.subspan(index * sizeof(ArrayName))).read<ArrayName>();
  }

 private:
  Bytes bytes_;
};

struct CallFlags {
  bool announces = false;  // the parent is to hear when each item starts
  bool has_timeout = false;
  bool is_timed = false;  // its size was fitted to a cost, so the real cost is reported
  bool is_stopped = false;
  bool is_reported = false;
  bool captures_output = false;
};

/// Some consecutive items of one job.
struct CallTerms {
  TaskRef entry;
  std::uint32_t count = 0;
  CallFlags flags;
  Range task;                 // the function object
  Range items;                // their arguments
  Deadline deadline = never;  // none of them may start after it
  ArgumentCounter counter{};  // if it is set, `items` has the arguments of one item only
};

void encode_call(const CallTerms& call, const Payload& payload, std::vector<Word>& record);

/// Points into the record that it was decoded from.
struct DecodedCall : CallTerms {
  ArrayNames arrays;
  Region scratch;  // what the ranges refer to, unless it is empty
  Bytes bytes;     // what they refer to otherwise
};

/// Writes out the arguments of a counted call, for which the record must have the capacity of any other.
void expand_call(std::vector<Word>& record);
[[nodiscard]] DecodedCall decode_call(std::span<const Word> record);

/// A result or an exception that needs more than its bytes to be told.
struct PayloadRecord {
  ArrayNames arrays;
  Region scratch;  // holds the bytes, unless it is empty
  std::uint64_t size = 0;
  Bytes bytes;
};

void encode_payload(const Payload& payload, std::vector<Word>& record);
/// Throws SerializationError if the record is too short.
[[nodiscard]] PayloadRecord decode_payload(Bytes record);

}  // namespace isopool::detail
