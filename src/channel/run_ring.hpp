// The results of a chunk's items, from one worker to its parent. They have no headers and need no fence.
//
// A run is a stretch of this ring. A frame in the worker's other ring begins it, and another ends it. In
// between, the mark tells how far the results go, so that the parent has them all if the worker stalls or
// dies.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "channel/word.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/result_run.hpp"

namespace isopool::detail {

struct RunRingLayout {
  alignas(2 * cache_line) SharedWord mark;
  alignas(2 * cache_line) std::array<Word, ResultRun::capacity + ResultRun::prefetched_words> words;
};

/// What the frame that begins a run says.
struct RunStart {
  static constexpr std::size_t most_words = 8192;
  /// In place of a size: each result comes after a word that has its own.
  static constexpr std::uint32_t any_size = UINT32_MAX;

  std::uint64_t position = 0;
  std::uint32_t result_size = 0;
  /// Each result is followed by a word with the time at which the next item starts.
  std::uint32_t is_timed = 0;
};

class RunWriter {
 public:
  RunWriter(RunRingLayout& ring, const SharedWord& consumed) noexcept;

  /// Finds room for a run of up to that many items. Returns nothing if the parent must read first.
  [[nodiscard]] std::optional<RunStart> try_begin(std::uint32_t result_size, bool is_timed,
                                                  std::size_t items) noexcept;
  /// These two write the runs that no `ResultRun::Cursor` does: those of any size, and timed ones.
  [[nodiscard]] bool has_room_for(Bytes result) const noexcept;
  void add(Bytes result, Word next_start) noexcept;
  [[nodiscard]] std::uint32_t added() const noexcept { return added_; }
  /// Returns how many results the run has.
  [[nodiscard]] std::uint32_t end() noexcept;

  [[nodiscard]] ResultRun& run() noexcept { return run_; }
  [[nodiscard]] Word mark() const noexcept { return run_.checksum.head_at(run_.position); }

 private:
  ResultRun run_;
  const SharedWord& consumed_;
  std::uint64_t free_from_ = 0;  // nothing before this is unread
  RunStart start_;
  std::uint64_t end_ = 0;
  std::size_t items_left_ = 0;  // for `add`
  std::uint32_t added_ = 0;
};

/// Trusts nothing that it reads.
class RunReader {
 public:
  /// Results of one size, and when the item after them began if the run is timed.
  struct Results {
    ValueRow row;
    std::optional<Word> next_start;
  };
  using Buffer = std::array<Word, RunStart::most_words>;

  RunReader(const RunRingLayout& ring, SharedWord& consumed) noexcept : ring_(ring), consumed_(consumed) {}

  [[nodiscard]] bool is_open() const noexcept { return ticket_.has_value(); }
  [[nodiscard]] Ticket ticket() const noexcept { return *ticket_; }
  /// False if that makes no sense.
  [[nodiscard]] bool begin(Ticket ticket, const RunStart& start) noexcept;
  void end() noexcept { ticket_.reset(); }

  [[nodiscard]] Word mark() const noexcept { return ring_.mark.load(); }
  [[nodiscard]] bool has_news() const noexcept { return is_open() && mark() != checksum_.head_at(position_); }
  /// Copies the results up to that mark, and says whether the copy is sound.
  [[nodiscard]] bool refresh(Word mark, Buffer& buffer) noexcept;
  /// Points into that buffer. Returns nothing at its end, or where `is_exhausted()` is false at damage.
  [[nodiscard]] std::optional<Results> next() noexcept;
  [[nodiscard]] bool is_exhausted() const noexcept { return unread_.empty(); }

 private:
  const RunRingLayout& ring_;
  SharedWord& consumed_;
  std::optional<Ticket> ticket_;
  RunStart start_;
  std::uint64_t position_ = 0;
  Checksum checksum_;
  std::span<const Word> unread_;
};

}  // namespace isopool::detail
