#include "channel/record.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace isopool::detail {
namespace {

/// Whole words, since a load that spans several fresh stores waits for all of them to reach the cache.
struct CallHeader {
  static constexpr Word is_in_heap = Word{1} << 56;
  static constexpr Word has_deadline = Word{1} << 57;  // which then follows
  static constexpr Word has_counter = Word{1} << 58;   // the same

  TaskRef entry;
  Word terms;  // from the lowest bit: 32 of the count, 16 of the number of arrays, the flags, and those three
  Word sizes;  // of the task, and above it of the items
};
static_assert(sizeof(CallHeader) == 3 * sizeof(Word), "that leaves 32 bytes of a slot for arguments");
static_assert(attachment_limit <= std::numeric_limits<std::uint16_t>::max());

constexpr Word pack(CallFlags flags) noexcept {
  return Word{flags.announces} | Word{flags.is_timed} << 1 | Word{flags.is_stopped} << 2 |
         Word{flags.is_reported} << 3 | Word{flags.captures_output} << 4 | Word{flags.has_timeout} << 5;
}
constexpr CallFlags unpack_flags(Word bits) noexcept {
  return {(bits & 1) != 0, (bits & 32) != 0, (bits & 2) != 0,
          (bits & 4) != 0, (bits & 8) != 0,  (bits & 16) != 0};
}

struct PlaceInHeap {
  Region scratch;
  Range task;
  Range items;
};

struct PayloadHeader {
  Region scratch;
  std::uint64_t size;
  std::uint64_t arrays;
};

/// Fills a vector that is reused, and so allocates nothing once that has grown.
class RecordBuilder {
 public:
  RecordBuilder(std::vector<Word>& record, std::size_t bytes) {
    record.resize(words_for(bytes));
    end_ = reinterpret_cast<std::byte*>(record.data());
  }

  void add_bytes(Bytes bytes) noexcept {
    copy_bytes(end_, bytes.data(), bytes.size());
    end_ += bytes.size();
  }
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void add(const T& value) noexcept {
    std::memcpy(std::exchange(end_, end_ + sizeof value), &value, sizeof value);
  }
  void add_names(std::span<const Attachment> arrays) noexcept {
    for (const Attachment& array : arrays) add(ArrayName(array));
  }

 private:
  std::byte* end_ = nullptr;
};

/// Turns the first item into `count` of them.
template <class Integer>
void count_up(std::byte* items, std::size_t item_size, std::size_t count, ArgumentCounter counter) noexcept {
  std::byte* const integers = items + counter.offset;
  Integer value = 0;
  std::memcpy(&value, integers, sizeof value);
  value = static_cast<Integer>(value + counter.skipped);
  if (item_size == sizeof value) {
    for (std::size_t i = 0; i != count; ++i, ++value)
      std::memcpy(integers + i * sizeof value, &value, sizeof value);
    return;
  }
  for (std::size_t made = 1; made < count; made *= 2)
    std::memcpy(items + made * item_size, items, std::min(made, count - made) * item_size);
  for (std::size_t i = 0; i != count; ++i, ++value)
    std::memcpy(integers + i * item_size, &value, sizeof value);
}

}  // namespace

void encode_call(const CallTerms& call, const Payload& payload, std::vector<Word>& record) {
  const std::span<const Attachment> arrays = payload.attachments();
  const Extent* const scratch = payload.extent();
  const std::size_t body = scratch != nullptr ? sizeof(PlaceInHeap) : call.task.size + call.items.size;
  const bool has_deadline = call.deadline != never;
  RecordBuilder builder(record, sizeof(CallHeader) + (has_deadline ? sizeof(Deadline) : 0) +
                                    (call.counter ? sizeof call.counter : 0) +
                                    arrays.size() * sizeof(ArrayName) + body);
  builder.add(call.entry);
  builder.add(call.count | arrays.size() << 32 | pack(call.flags) << 48 |
              (scratch != nullptr ? CallHeader::is_in_heap : 0) |
              (has_deadline ? CallHeader::has_deadline : 0) | (call.counter ? CallHeader::has_counter : 0));
  builder.add(static_cast<std::uint32_t>(call.task.size) | call.items.size << 32);
  if (has_deadline) builder.add(call.deadline);
  if (call.counter) builder.add(call.counter);
  builder.add_names(arrays);
  if (scratch != nullptr) return builder.add(PlaceInHeap{scratch->region, call.task, call.items});
  const Bytes bytes = payload.bytes();
  if (call.task.size != 0) builder.add_bytes(bytes.subspan(call.task.offset, call.task.size));
  builder.add_bytes(bytes.subspan(call.items.offset, call.items.size));
}

void expand_call(std::vector<Word>& record) {
  if (record.size() < 2 || (record[1] & CallHeader::has_counter) == 0) return;
  const DecodedCall call = decode_call(record);
  const auto begin =
      static_cast<std::size_t>(call.bytes.data() - reinterpret_cast<const std::byte*>(record.data())) +
      call.items.offset;
  record.resize(words_for(begin + call.count * call.items.size));
  record[2] = call.task.size | call.count * call.items.size << 32;
  const auto expand =
      call.counter.size == sizeof(std::uint64_t) ? &count_up<std::uint64_t> : &count_up<std::uint32_t>;
  expand(reinterpret_cast<std::byte*>(record.data()) + begin, call.items.size, call.count, call.counter);
}

DecodedCall decode_call(std::span<const Word> record) {
  Reader reader(std::as_bytes(record));
  const auto entry = reader.read<TaskRef>();
  const auto terms = reader.read<Word>();
  const auto sizes = reader.read<Word>();
  const Deadline deadline = (terms & CallHeader::has_deadline) != 0 ? reader.read<Deadline>() : never;
  const auto counter =
      (terms & CallHeader::has_counter) != 0 ? reader.read<ArgumentCounter>() : ArgumentCounter();
  const ArrayNames arrays(reader.take(static_cast<std::uint16_t>(terms >> 32), sizeof(ArrayName)));
  const auto task_size = static_cast<std::uint32_t>(sizes);
  PlaceInHeap place{{}, {0, task_size}, {task_size, sizes >> 32}};
  if ((terms & CallHeader::is_in_heap) != 0) place = reader.read<PlaceInHeap>();
  return {{entry, static_cast<std::uint32_t>(terms), unpack_flags(terms >> 48), place.task, place.items,
           deadline, counter},
          arrays,
          place.scratch,
          reader.rest()};
}

void encode_payload(const Payload& payload, std::vector<Word>& record) {
  const std::span<const Attachment> arrays = payload.attachments();
  const Extent* const scratch = payload.extent();
  const Bytes bytes = scratch != nullptr ? Bytes() : payload.bytes();
  RecordBuilder builder(record, sizeof(PayloadHeader) + arrays.size() * sizeof(ArrayName) + bytes.size());
  builder.add(PayloadHeader{scratch != nullptr ? scratch->region : Region(), payload.size(), arrays.size()});
  builder.add_names(arrays);
  builder.add_bytes(bytes);
}

PayloadRecord decode_payload(Bytes record) {
  Reader reader(record);
  const auto header = reader.read<PayloadHeader>();
  const ArrayNames arrays(reader.take(header.arrays, sizeof(ArrayName)));
  return {arrays, header.scratch, header.size, reader.take(header.scratch.size != 0 ? 0 : header.size)};
}

}  // namespace isopool::detail
