#include "channel/run_ring.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace isopool::detail {
namespace {

constexpr std::size_t run_ring_words = ResultRun::capacity;

/// The words that a result of that size takes in the run.
constexpr std::size_t words_in(const RunStart& run, std::size_t size) noexcept {
  return (run.result_size == RunStart::any_size ? 1 + words_for(size) : ResultRun::words_of(size)) +
         run.is_timed;
}

}  // namespace

RunWriter::RunWriter(RunRingLayout& ring, const SharedWord& consumed) noexcept : consumed_(consumed) {
  run_.ring = ring.words.data();
  run_.mark = &ring.mark;
}

std::optional<RunStart> RunWriter::try_begin(std::uint32_t result_size, bool is_timed,
                                             std::size_t items) noexcept {
  // The parent has copied the words before this; pairs with the release in refresh().
  free_from_ = std::max(free_from_, consumed_.load(std::memory_order_acquire));
  const bool is_empty = free_from_ == run_.position;
  std::uint64_t position = run_.position;
  // Starting over whenever the ring is empty keeps to a few warm pages.
  if (is_empty || position % run_ring_words + RunStart::most_words > run_ring_words)
    position += -position % run_ring_words;
  if (is_empty) free_from_ = position;
  if (position + RunStart::most_words > free_from_ + run_ring_words) return std::nullopt;

  start_ = {position, result_size, is_timed};
  run_.position = position;
  end_ = position + RunStart::most_words;
  items_left_ = items;
  if (result_size != RunStart::any_size && !is_timed) {
    const std::size_t words = ResultRun::words_of(result_size);
    run_.fixed_end = position + std::min(std::exchange(items_left_, 0), RunStart::most_words / words) * words;
  }
  // A parent that sees this mark then also sees the frame that ended the run before.
  run_.mark->store(mark(), std::memory_order_release);
  return start_;
}

bool RunWriter::has_room_for(Bytes result) const noexcept {
  return items_left_ != 0 && run_.position + words_in(start_, result.size()) <= end_;
}

void RunWriter::add(Bytes result, Word next_start) noexcept {
  const auto append = [&](Word word) {
    run_.checksum.add(run_.ring[run_.position++ % run_ring_words] = word);
  };
  if (start_.result_size == RunStart::any_size || result.empty()) append(result.size());
  for (Word word = 0; result.size() >= sizeof word; result = result.subspan(sizeof word)) {
    std::memcpy(&word, result.data(), sizeof word);
    append(word);
  }
  if (Word last = 0; !result.empty()) {
    std::memcpy(&last, result.data(), result.size());
    append(last);
  }
  if (start_.is_timed != 0) append(next_start);
  --items_left_;
  ++added_;
  run_.mark->store(mark(), std::memory_order_release);
}

std::uint32_t RunWriter::end() noexcept {
  items_left_ = 0;
  if (std::exchange(run_.fixed_end, 0) == 0) return std::exchange(added_, 0);
  return static_cast<std::uint32_t>((run_.position - start_.position) /
                                    ResultRun::words_of(start_.result_size));
}

bool RunReader::begin(Ticket ticket, const RunStart& start) noexcept {
  const bool has_size =
      start.result_size <= ResultRun::largest_fixed_size || start.result_size == RunStart::any_size;
  if (is_open() || !has_size || start.is_timed > 1 || start.position - position_ >= run_ring_words ||
      start.position % run_ring_words + RunStart::most_words > run_ring_words) {
    return false;
  }
  ticket_ = ticket;
  start_ = start;
  position_ = start.position;
  return true;
}

bool RunReader::refresh(Word mark, Buffer& buffer) noexcept {
  const std::size_t count = static_cast<std::uint32_t>(mark - position_);
  if (position_ + count > start_.position + RunStart::most_words) return false;
  if (start_.result_size != 0 || start_.is_timed != 0)
    checksum_.copy_and_add(buffer.data(), ring_.words.data() + position_ % run_ring_words, count);
  position_ += count;
  if (checksum_.head_at(position_) != mark) return false;
  unread_ = std::span(buffer).first(count);
  consumed_.store(position_, std::memory_order_release);
  return true;
}

std::optional<RunReader::Results> RunReader::next() noexcept {
  if (unread_.empty()) return std::nullopt;
  const bool has_sizes = start_.result_size == RunStart::any_size;
  const Word size = has_sizes ? unread_.front() : start_.result_size;
  if (size > unread_.size_bytes()) return std::nullopt;
  const std::size_t stride = words_in(start_, size);
  const std::size_t most = unread_.size() / stride;
  if (most == 0) return std::nullopt;
  std::size_t count = has_sizes ? 1 : most;
  while (count != most && unread_[count * stride] == size) ++count;

  Results results{{std::as_bytes(unread_.subspan(has_sizes ? 1 : 0)).first(size), stride * sizeof(Word),
                   static_cast<std::uint32_t>(count)},
                  std::nullopt};
  if (start_.is_timed != 0) results.next_start = unread_[count * stride - 1];
  unread_ = unread_.subspan(count * stride);
  return results;
}

}  // namespace isopool::detail
