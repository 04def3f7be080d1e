// Frames from one worker to its parent. A frame is published by one store, so a worker that dies while
// writing leaves bytes that the parent never reads.
//
// A frame is a header word, then its ticket unless the frame before had the same, then its bytes, padded with
// zeros to words. The head holds the number of words so far and a checksum of them all.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

#include "channel/word.hpp"
#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

enum class FrameKind : std::uint8_t {
  // Each of these settles the next item of the ticket's slice.
  value,         // the result's bytes
  value_record,  // a PayloadRecord of the result
  error_record,  // a PayloadRecord of the exception

  // These come from the task of a stream.
  emitted,         // a value's bytes
  emitted_record,  // a PayloadRecord of a value
  cut_short,       // emit() was refused
  full,            // an EmittedSoFar: the task can do nothing until it gets more room

  host_call,  // the arguments of a call to a host function, or their PayloadRecord; then a HostCallTrailer

  run_begins,  // a RunStart: the next items' results are in the worker's run ring
  run_ends,    // the last mark of that run

  started,   // the ItemMark of the next item's start
  ended,     // that of its end, if it is reported; comes before its outcome
  loading,   // a LoadTime, before and after what a worker loads once
  timing,    // a SliceCost; comes before the slice's last outcome
  returned,  // the rest of the slice will not be run here

  damaged_claim,  // the worker has passed over this ticket

  // These have no ticket.
  ready,               // the worker's pid
  initializer_failed,  // the exception's message
  retiring,            // from a sandboxed worker: the call that it is running is its last
  exiting,             // it takes no more calls, and its clean-up begins
};

struct SliceCost {
  std::int64_t items;
  std::int64_t nanoseconds;
};

struct EmittedSoFar {
  std::uint64_t values;
  std::uint64_t bytes;
};

/// It comes last, so that the arguments can be saved before their form is known.
struct HostCallTrailer {
  std::uint64_t function;   // its name
  std::uint32_t kind;       // a HostCall::Kind
  std::uint32_t is_record;  // zero if the arguments are only bytes
};

/// Time that does not count towards the running item's timeout.
struct LoadTime {
  static constexpr std::int64_t unfinished = -1;

  std::int64_t nanoseconds;
};

struct Frame {
  FrameKind kind{};
  Ticket ticket = 0;
  Bytes bytes{};
};

[[nodiscard]] constexpr Word frame_header(FrameKind kind, std::size_t size) noexcept {
  return Word{size} << 32 | static_cast<Word>(kind);
}

struct ResultRingLayout {
  static constexpr std::size_t capacity = (std::size_t{512} << 10) / sizeof(Word);

  alignas(cache_line) SharedWord head;
  alignas(cache_line) std::array<Word, capacity> words;
};

/// Has room for all that a ring can hold.
using FrameBuffer = std::array<Word, ResultRingLayout::capacity>;

class ResultRingWriter {
 public:
  ResultRingWriter(ResultRingLayout& ring, const SharedWord& consumed) noexcept
      : ring_(ring), consumed_(consumed) {}

  /// False if the parent must read first. An empty ring has room for any frame.
  [[nodiscard]] bool try_publish(const Frame& frame) noexcept;

  [[nodiscard]] std::uint64_t unread_words() const noexcept {
    return cursor_.position - consumed_.load(std::memory_order_relaxed);
  }

 private:
  static constexpr std::size_t small_value = 128;

  /// Frames are written through a copy of this, which stores to the ring cannot change.
  struct Cursor {
    std::uint64_t position = 0;
    Checksum check;
  };

  [[nodiscard]] bool has_room_for(std::size_t words) noexcept {
    if (cursor_.position + words <= limit_) [[likely]]
      return true;
    limit_ =
        consumed_.load(std::memory_order_acquire) + ResultRingLayout::capacity;  // those words are copied
    return cursor_.position + words <= limit_;
  }
  void append(Cursor& cursor, Word word) const noexcept {
    cursor.check.add(word);
    ring_.words[cursor.position++ % ResultRingLayout::capacity] = word;
  }
  void append(Cursor& cursor, Bytes bytes) const noexcept {
    for (Word word = 0; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      append(cursor, word);
    }
    if (bytes.empty()) return;
    Word last = 0;
    for (std::size_t i = 0; i != bytes.size(); ++i)
      last |= std::to_integer<Word>(bytes[i]) << 8 * (std::endian::native == std::endian::little ? i : 7 - i);
    append(cursor, last);
  }
  /// Returns the new head.
  [[nodiscard]] Word advance_to(const Cursor& cursor) noexcept {
    cursor_ = cursor;
    return cursor.check.head_at(cursor.position);
  }

  ResultRingLayout& ring_;
  const SharedWord& consumed_;
  Cursor cursor_;
  std::uint64_t limit_ = ResultRingLayout::capacity;
  Ticket ticket_ = 0;
};

class ResultRingReader {
 public:
  enum class Outcome : std::uint8_t { frame, empty, damaged };

  ResultRingReader(ResultRingLayout& ring, SharedWord& consumed) noexcept;

  /// Sequentially consistent, as is the store of the head: of a publication and the parent's request for
  /// a wake-up, at least one is seen by the other side.
  [[nodiscard]] bool has_news() const noexcept {
    __builtin_prefetch(
        &ring_.words[position_ % ResultRingLayout::capacity]);  // so that the two misses overlap
    return ring_.head.load() != head_;
  }

  /// Copies what has been published by now, and says whether the copy is sound. The rest waits for the next
  /// call, so a busy worker cannot keep its reader forever.
  [[nodiscard]] bool refresh(FrameBuffer& buffer) noexcept;
  /// The frame points into that buffer.
  [[nodiscard]] Outcome next(Frame& frame) noexcept;

 private:
  const ResultRingLayout& ring_;
  SharedWord& consumed_;
  std::uint64_t position_ = 0;
  Checksum check_;
  Word head_ = check_.head_at(0);
  Ticket ticket_ = 0;
  std::span<const Word> unread_;
};

}  // namespace isopool::detail
