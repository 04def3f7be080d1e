// What the queues carry. A payload appears as the names of its arrays, then its bytes or their place in the
// heap.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "channel/word.hpp"
#include "future/task_terms.hpp"
#include "heap/heap.hpp"
#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/task_ref.hpp"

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

/// Whether those bytes of its payload name the attachment.
[[nodiscard]] bool is_used_in(Range range, const Attachment& attachment) noexcept;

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

/// A call record begins with three words: its TaskRef, this, and the sizes of its task object and its items.
/// They are whole words, since a load that spans several fresh stores waits for all of them to reach the
/// cache.
struct CallHeader {
  enum Flag : std::uint16_t {
    announces = 1,     // the parent is to hear when each item starts
    reports_cost = 2,  // its size was fitted to a cost, so the parent is to hear the real one
    is_stopped = 4,    // its stop was requested before it was posted
    has_counter = 8,   // an ArgumentCounter follows
    is_in_heap = 16,
    /// This bit and the next few each say that one word of the TaskTerms follows. The other words have their
    /// defaults, so that a small task with an option or two still fits into a slot of the queue.
    has_term_word = 32,
  };
  static constexpr std::size_t words = 3;

  [[nodiscard]] bool has(Flag flag) const noexcept { return (flags & flag) != 0; }

  std::uint32_t count = 1;
  std::uint16_t arrays = 0;
  std::uint16_t flags = 0;
};

/// Some consecutive items of one job.
struct CallRecord {
  TaskRef entry;
  CallHeader header{};
  Range task{};   // the function object
  Range items{};  // their arguments
  TaskTerms terms{};
  ArgumentCounter counter{};  // if it is set, `items` has the arguments of one item only
};

/// Sets the header's count of arrays, and the flags that say what follows. Unless it `names_all`, the
/// attachments that only other items use get empty names.
void encode_call(const CallRecord& call, const Payload& payload, std::vector<Word>& record,
                 bool names_all = true);

/// The record of a single task with no options and a small payload. It fills one slot of the queue.
using ShortRecord = std::array<Word, CallHeader::words + words_for(Payload::small_size)>;
[[nodiscard]] inline ShortRecord encode_short_call(TaskRef entry, std::size_t task_size,
                                                   const Payload& payload) noexcept {
  ShortRecord record{std::bit_cast<Word>(entry), std::bit_cast<Word>(CallHeader()),
                     task_size | (payload.size() - task_size) << 32};
#pragma GCC unroll 4
  for (std::size_t i = 0; i != words_for(Payload::small_size); ++i) {
    std::memcpy(&record[CallHeader::words + i], payload.small()->data() + i * sizeof(Word), sizeof(Word));
    asm("" : "+r"(record[CallHeader::words + i]));  // a wider load would wait for the stores that it spans
  }
  return record;
}

/// Points into the record that it was decoded from.
struct DecodedCall : CallRecord {
  explicit DecodedCall(std::span<const Word> record)
      : CallRecord{std::bit_cast<TaskRef>(record[0]),
                   std::bit_cast<CallHeader>(record[1]),
                   {0, static_cast<std::uint32_t>(record[2])},
                   {static_cast<std::uint32_t>(record[2]), record[2] >> 32}},
        bytes(std::as_bytes(record.subspan(CallHeader::words))) {
    if (header.arrays != 0 || header.flags >= CallHeader::has_counter) decode_optional_parts();
  }

  ArrayNames arrays;
  Region scratch;  // what the ranges refer to, unless it is empty
  Bytes bytes;     // what they refer to otherwise

 private:
  void decode_optional_parts();
};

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
