#include "channel/record.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace isopool::detail {
namespace {

static_assert(attachment_limit <= std::numeric_limits<decltype(CallHeader::arrays)>::max());

using TermWords = std::array<Word, sizeof(TaskTerms) / sizeof(Word)>;
constexpr TermWords default_words = std::bit_cast<TermWords>(default_terms);

constexpr CallHeader::Flag flag_of_term(std::size_t word) noexcept {
  return static_cast<CallHeader::Flag>(CallHeader::has_term_word << word);
}
static_assert(flag_of_term(default_words.size() - 1) != 0, "the header has too few flags");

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
    record.back() = 0;  // it may hold bytes of an earlier record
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
  void add_names_used_in(const CallRecord& call, std::span<const Attachment> arrays) noexcept {
    for (const Attachment& array : arrays)
      add(is_used_in(call.task, array) || is_used_in(call.items, array) ? ArrayName(array) : ArrayName());
  }

 private:
  std::byte* end_ = nullptr;
};

}  // namespace

bool is_used_in(Range range, const Attachment& attachment) noexcept {
  const auto next = std::ranges::lower_bound(attachment.mentions, range.offset);
  return next != attachment.mentions.end() && *next - range.offset < range.size;
}

void encode_call(const CallRecord& call, const Payload& payload, std::vector<Word>& record, bool names_all) {
  const std::span<const Attachment> arrays = payload.attachments();
  const Extent* const scratch = payload.extent();
  CallHeader header = call.header;
  header.arrays = static_cast<std::uint16_t>(arrays.size());
  TermWords terms = std::bit_cast<TermWords>(call.terms);
  std::size_t term_words = 0;
  for (std::size_t word = 0; word != terms.size(); ++word) {
    if (terms[word] == default_words[word]) continue;
    header.flags |= flag_of_term(word);
    terms[term_words++] = terms[word];
  }
  if (call.counter) header.flags |= CallHeader::has_counter;
  if (scratch != nullptr) header.flags |= CallHeader::is_in_heap;

  const std::size_t body = scratch != nullptr ? sizeof(PlaceInHeap) : call.task.size + call.items.size;
  RecordBuilder builder(record, (CallHeader::words + term_words) * sizeof(Word) +
                                    (call.counter ? sizeof call.counter : 0) +
                                    arrays.size() * sizeof(ArrayName) + body);
  builder.add(call.entry);
  builder.add(header);
  builder.add(static_cast<std::uint32_t>(call.task.size) | call.items.size << 32);
  for (const Word word : std::span(terms).first(term_words)) builder.add(word);
  if (call.counter) builder.add(call.counter);
  names_all ? builder.add_names(arrays) : builder.add_names_used_in(call, arrays);
  if (scratch != nullptr) return builder.add(PlaceInHeap{scratch->region, call.task, call.items});
  const Bytes bytes = payload.bytes();
  if (call.task.size != 0) builder.add_bytes(bytes.subspan(call.task.offset, call.task.size));
  builder.add_bytes(bytes.subspan(call.items.offset, call.items.size));
}

[[gnu::noinline]] void DecodedCall::decode_optional_parts() {
  Reader reader(bytes);
  TermWords words = default_words;
  for (std::size_t word = 0; word != words.size(); ++word) {
    if (header.has(flag_of_term(word))) words[word] = reader.read<Word>();
  }
  terms = std::bit_cast<TaskTerms>(words);
  if (header.has(CallHeader::has_counter)) counter = reader.read<ArgumentCounter>();
  arrays = ArrayNames(reader.take(header.arrays, sizeof(ArrayName)));
  if (header.has(CallHeader::is_in_heap)) {
    const auto in_heap = reader.read<PlaceInHeap>();
    scratch = in_heap.scratch;
    task = in_heap.task;
    items = in_heap.items;
  }
  bytes = reader.rest();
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
