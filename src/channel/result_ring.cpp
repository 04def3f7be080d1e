#include "channel/result_ring.hpp"

#include <algorithm>

#include "channel/record.hpp"
#include "isopool/detail/os/prefetch.hpp"

namespace isopool::detail {
namespace {

constexpr std::size_t ring_capacity = ResultRingLayout::capacity;
constexpr Word has_ticket = 0x100;

static_assert(words_for(largest_record) < ring_capacity);

}  // namespace

bool ResultRingWriter::try_publish(const Frame& frame) noexcept {
  const bool names_ticket = frame.ticket != ticket_;
  if (!has_room_for((names_ticket ? 2 : 1) + words_for(frame.bytes.size()))) return false;
  Cursor cursor = cursor_;
  os::prefetch_to_write(
      &ring_.words[(cursor.position + 32) % ring_capacity]);  // or the fence would wait for it
  append(cursor, frame_header(frame.kind, frame.bytes.size()) | (names_ticket ? has_ticket : 0));
  if (names_ticket) append(cursor, ticket_ = frame.ticket);
  Bytes rest = frame.bytes;
  if (rest.size() > small_value) {
    const std::size_t count = rest.size() / sizeof(Word);
    const std::size_t index = cursor.position % ring_capacity;
    const std::size_t before_wrap = std::min(count, ring_capacity - index);
    cursor.check.copy_and_add(&ring_.words[index], rest.data(), before_wrap);
    cursor.check.copy_and_add(ring_.words.data(), rest.data() + before_wrap * sizeof(Word),
                              count - before_wrap);
    cursor.position += count;
    rest = rest.subspan(count * sizeof(Word));
  }
  append(cursor, rest);
  ring_.head.store(advance_to(cursor));  // releases the frame to refresh()
  return true;
}

ResultRingReader::ResultRingReader(ResultRingLayout& ring, SharedWord& consumed) noexcept
    : ring_(ring), consumed_(consumed) {
  ring.head.store(head_, std::memory_order_relaxed);
}

bool ResultRingReader::refresh(FrameBuffer& buffer) noexcept {
  const Word head = ring_.head.load();
  const std::size_t count = static_cast<std::uint32_t>(head - position_);
  if (count > ring_capacity) return false;
  const std::size_t index = position_ % ring_capacity;
  const std::size_t before_wrap = std::min(count, ring_capacity - index);
  Checksum check = check_;
  check.copy_and_add(buffer.data(), &ring_.words[index], before_wrap);
  if (before_wrap != count) check.copy_and_add(&buffer[before_wrap], ring_.words.data(), count - before_wrap);
  if (check.head_at(position_ + count) != head) return false;

  check_ = check;
  head_ = head;
  unread_ = std::span(buffer).first(count);
  consumed_.store(position_ += count, std::memory_order_release);  // pairs with the acquire in try_publish()
  return true;
}

ResultRingReader::Outcome ResultRingReader::next(Frame& frame) noexcept {
  if (unread_.empty()) return Outcome::empty;
  const Word header = unread_.front();
  const std::size_t size = header >> 32;
  const std::size_t header_words = (header & has_ticket) != 0 ? 2 : 1;
  if (header_words + words_for(size) > unread_.size()) return Outcome::damaged;
  if (header_words == 2) ticket_ = unread_[1];
  frame = {static_cast<FrameKind>(header & 0xff), ticket_,
           std::as_bytes(unread_.subspan(header_words)).first(size)};
  unread_ = unread_.subspan(header_words + words_for(size));
  return Outcome::frame;
}

}  // namespace isopool::detail
