#include "mpi/message.hpp"

#include <algorithm>
#include <utility>

#include "heap/descriptor_extent.hpp"
#include "isopool/errors.hpp"
#include "schedule/host_call.hpp"

namespace isopool::detail::mpi {

ResultRow ResultRow::copy_of(const ValueRow& row) {
  Writer writer;
  if (row.stride == row.first.size()) {
    writer.write(row.first.data(), row.count * row.stride);
  } else {
    for (ItemIndex i = 0; i != row.count; ++i) writer.write(row[i].data(), row.first.size());
  }
  ResultRow copy{{}, row.count};
  writer.finish_into(copy.values);
  return copy;
}

ValueRow ResultRow::view() const {
  const std::size_t size = values.size() / count;
  return {values.bytes().first(size), size, count};
}

void Message::put_string(std::string_view string) {
  put(string.size());
  put_bytes(std::as_bytes(std::span(string)));
}

void Message::put_offsets(std::span<const std::uint64_t> offsets) {
  put(offsets.size());
  put_bytes(std::as_bytes(offsets));
}

void Message::put_array(std::shared_ptr<Extent> array) {
  const std::size_t size = array->region.size;
  blocks.push_back({std::move(array), size});
}

void Message::put_excerpt(const Payload& payload, std::size_t head, std::size_t begin, std::size_t end) {
  const std::size_t size = head + (end - begin);
  put(size);
  if (size > inline_limit) {
    // What lies between the two parts comes along. A map ends a batch before that can be much.
    blocks.push_back({payload.share_extent(), end});
    return;
  }
  const auto put_range = [&](std::size_t from, std::size_t count) {
    if (payload.extent() == nullptr) return put_bytes(payload.bytes().subspan(from, count));
    text.resize(text.size() + count);
    gaps.push_back({payload.share_extent(), from, text.size() - count, count});
  };
  put_range(0, head);
  put_range(begin, end - begin);
}

void Message::fill_gaps() {
  for (const Gap& gap : std::exchange(gaps, {})) {
    std::copy_n(gap.source->map(false) + gap.from, gap.size, text.data() + gap.to);
  }
}

void Message::put_function(std::shared_ptr<Extent> function) {
  put(static_cast<const HostTarget&>(*function).original_name());
  functions.push_back(std::move(function));
}

void Message::put_payload(const Payload& payload) {
  put(static_cast<std::uint32_t>(payload.attachments().size()));
  for (const Attachment& attached : payload.attachments()) {
    put(attached.extent->use);
    attached.extent->use == Use::host_function ? put_function(attached.extent) : put_array(attached.extent);
  }
  put_excerpt(payload, 0, 0, payload.size());
}

void Message::put_row(const ResultRow& row) {
  put(row.count);
  put_payload(row.values);
}

void refuse_local_attachments(const Payload& payload) {
  for (const Attachment& attached : payload.attachments()) {
    if (attached.extent->use == Use::descriptor) throw SerializationError(descriptors_stay_local);
  }
  if (std::ranges::none_of(payload.attachments(), &Attachment::writable)) return;
  throw SerializationError(
      "a writable SharedArray cannot be sent to another machine; use SharedArray<const T>, and return what "
      "the task computes");
}

const Block& MessageReader::next_block() {
  if (blocks_read_ == blocks_.size()) throw SerializationError("the message has too few blocks");
  return blocks_[blocks_read_++];
}

std::string MessageReader::get_string() {
  const Bytes bytes = text_.take(get<std::size_t>());
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::uint64_t> MessageReader::get_offsets() {
  std::vector<std::uint64_t> offsets(get<std::size_t>());
  text_.read(offsets.data(), std::span(offsets).size_bytes());
  return offsets;
}

Payload MessageReader::get_excerpt(std::vector<Attachment> arrays) {
  if (const auto size = get<std::size_t>(); size <= inline_limit)
    return {text_.take(size), std::move(arrays)};
  const Block& block = next_block();
  return {block.extent, block.size, std::move(arrays)};
}

Payload MessageReader::get_payload() {
  std::vector<Attachment> arrays(get<std::uint32_t>());
  for (Attachment& array : arrays) {
    array.extent = get<Use>() == Use::host_function ? find_function_(get<std::uint64_t>()) : get_array();
    array.mentions = {0};  // such a payload is lent whole, so any offset in it will do
  }
  return get_excerpt(std::move(arrays));
}

ResultRow MessageReader::get_row(ItemIndex most) {
  const auto count = get<ItemIndex>();
  ResultRow row{get_payload(), count};
  if (row.count == 0 || row.count > most || row.values.size() % row.count != 0 ||
      (row.count != 1 && row.values.holds_shared_memory()))
    throw SerializationError("the message has results that do not fit their items");
  return row;
}

}  // namespace isopool::detail::mpi
