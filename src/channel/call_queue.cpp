#include "channel/call_queue.hpp"

#include <algorithm>
#include <cstddef>

#include "isopool/detail/os/prefetch.hpp"

namespace isopool::detail {
namespace {

using Layout = CallQueueLayout;

constexpr std::size_t short_words = std::tuple_size_v<decltype(Layout::Slot::short_record)>;
constexpr Word claim_codes = 8192;
constexpr int first_claim = static_cast<int>(Claim::cancelled);

static_assert(sizeof(Layout::Slot) == cache_line);

constexpr Word claim_word(Ticket ticket, Claim claim) noexcept {
  return scramble(ticket * claim_codes + static_cast<Word>(static_cast<int>(claim) - first_claim));
}

constexpr Claim read_claim(Ticket ticket, Word word) noexcept {
  const Word code = unscramble(word) - ticket * claim_codes;
  return code < claim_codes ? static_cast<Claim>(static_cast<int>(code) + first_claim) : Claim::damaged;
}

/// Pairs a record's words with the ring's from that position on. A loop over atomic words is not vectorized,
/// and by itself would wait for one cache line at a time.
template <auto Prefetch, class RecordWord>
void for_each_pair(Layout& layout, std::uint64_t position, std::span<RecordWord> record, auto copy) noexcept {
  constexpr std::size_t line = cache_line / sizeof(Word);
  constexpr std::size_t lead = 24 * line;
  while (!record.empty()) {
    const std::size_t first = position % Layout::ring_words;
    const std::size_t count = std::min(record.size(), Layout::ring_words - first);
    SharedWord* const shared = &layout.ring[first];
    RecordWord* const own = record.data();
    for (std::size_t i = 0; i < std::min(lead, count); i += line) Prefetch(shared + i);
    std::size_t done = 0;
    for (; done + line <= count; done += line) {
      if (done + lead < count) Prefetch(shared + done + lead);
      for (std::size_t i = 0; i != line; ++i) copy(shared[done + i], own[done + i]);
    }
    for (; done != count; ++done) copy(shared[done], own[done]);
    position += count;
    record = record.subspan(count);
  }
}

[[gnu::noinline]] void copy_from_ring(Layout& layout, std::uint64_t position, std::size_t size,
                                      std::vector<Word>& record) {
  record.resize(size);
  for_each_pair<os::prefetch_to_read>(
      layout, position, std::span(record),
      [](const SharedWord& from, Word& word) { word = from.load(std::memory_order_relaxed); });
}

}  // namespace

CallQueueWriter::CallQueueWriter()
    : file_(CallQueuePages::create_file("calls")), pages_(file_), ring_start_(Layout::slot_count) {}

bool CallQueueWriter::has_room_for(std::size_t record_words) const noexcept {
  if (tail_ - oldest_ == Layout::slot_count) return false;
  if (record_words <= short_words || tail_ == oldest_) return true;
  return ring_end_ + record_words - ring_start_[oldest_ % Layout::slot_count] <= Layout::ring_words;
}

Ticket CallQueueWriter::push(std::span<const Word> record) noexcept {
  const std::size_t index = tail_ % Layout::slot_count;
  Layout::Slot& slot = shared_.slots[index];
  // Workers have read these lines since, and the fence in commit() would wait for each.
  os::prefetch_to_write(&shared_.slots[(tail_ + 6) % Layout::slot_count]);
  os::prefetch_to_write(&claims_[(tail_ + 16) % Layout::slot_count]);
  if (tail_ == oldest_) ring_end_ = 0;  // a queue that is often empty keeps to a few warm pages
  ring_start_[index] = ring_end_;
  slot.size_and_offset.store(record.size() | (ring_end_ % Layout::ring_words) << 32,
                             std::memory_order_relaxed);
  if (record.size() <= short_words) {
#pragma GCC unroll 7
    for (std::size_t i = 0; i != record.size(); ++i)
      slot.short_record[i].store(record[i], std::memory_order_relaxed);
  } else {
    for_each_pair<os::prefetch_to_write>(shared_, ring_end_, record, [](SharedWord& to, Word word) {
      to.store(word, std::memory_order_relaxed);
    });
    ring_end_ += record.size();
  }
  // A worker that finds the slot reused then reads a tail that explains it; pairs with the acquire in peek().
  claims_[index].store(claim_word(tail_, Claim::pending), std::memory_order_release);
  return tail_++;
}

void CallQueueWriter::commit(bool has_backlog) noexcept {
  if (has_backlog != had_backlog_) shared_.has_backlog.store(had_backlog_ = has_backlog);
  if (committed_ == tail_) return;
  shared_.oldest.store(oldest_, std::memory_order_relaxed);
  if (defers_fence_) return shared_.tail.store(tail_, std::memory_order_release);
  // Releases the records to peek(). Sequentially consistent, so that of this store and a worker's saying
  // that it sleeps, at least one is seen by the other side.
  shared_.tail.store(committed_ = tail_);
}

Claim CallQueueWriter::inspect(Ticket ticket) noexcept { return settle_claim(ticket, false); }

Claim CallQueueWriter::cancel(Ticket ticket) noexcept { return settle_claim(ticket, true); }

Claim CallQueueWriter::settle_claim(Ticket ticket, bool cancel_pending) noexcept {
  SharedWord& word = claims_[ticket % Layout::slot_count];
  Word found = word.load();
  const Word cancelled = claim_word(ticket, Claim::cancelled);
  // There is no second try, which a worker could force for ever. A swap that fails finds another claim.
  if (cancel_pending && found == claim_word(ticket, Claim::pending) &&
      word.compare_exchange_strong(found, cancelled))
    return Claim::cancelled;
  const Claim claim = read_claim(ticket, found);
  if (claim == Claim::damaged) word.store(cancelled);
  return claim;
}

CallQueueReader::CallQueueReader(const os::Descriptor& file, int worker_index, Protection protection)
    : pages_(file), mine_(static_cast<Claim>(worker_index)) {
  pages_.confine(file, protection);
}

void CallQueueReader::prefetch_next() const noexcept {
  if (cursor_ >= known_tail_) return;  // the parent is to write those lines first
  os::prefetch_to_write(&claims_[cursor_ % Layout::slot_count]);
  for (Ticket ticket = cursor_; ticket != std::min(cursor_ + 2, known_tail_); ++ticket)
    os::prefetch_to_read(&shared_.slots[ticket % Layout::slot_count]);
}

std::optional<CallQueueReader::Offer> CallQueueReader::peek() noexcept {
  for (;; ++cursor_) {
    if (cursor_ >= known_tail_) {
      // So that the misses on the tail, the slot and the claim overlap.
      __builtin_prefetch(&shared_.slots[cursor_ % Layout::slot_count]);
      __builtin_prefetch(&claims_[cursor_ % Layout::slot_count]);
      known_tail_ = shared_.tail.load();
      cursor_ = std::max(cursor_, shared_.oldest.load(std::memory_order_relaxed));
      if (cursor_ >= known_tail_) return std::nullopt;
    }
    const Word word = claims_[cursor_ % Layout::slot_count].load(std::memory_order_acquire);
    const Claim claim = read_claim(cursor_, word);
    if (claim == Claim::pending) return Offer{cursor_, false};
    if (claim != Claim::damaged) continue;
    // The word of a later ticket in the same slot is no damage: this worker has been overtaken.
    const Ticket lead = unscramble(word) / claim_codes - cursor_;
    const Ticket newest = shared_.tail.load() + Layout::slot_count;
    if (lead % Layout::slot_count != 0 || lead > newest - cursor_) return Offer{cursor_, true};
    known_tail_ = 0;
  }
}

bool CallQueueReader::take(std::vector<Word>& record) {
  const Ticket ticket = cursor_;
  const Layout::Slot& slot = shared_.slots[ticket % Layout::slot_count];
  const Word size_and_offset = slot.size_and_offset.load(std::memory_order_relaxed);
  if (const std::size_t size = static_cast<std::uint32_t>(size_and_offset); size <= short_words) {
    record.resize(short_words);
    Word* const copy = record.data();
#pragma GCC unroll 7
    for (std::size_t i = 0; i != short_words; ++i)
      copy[i] = slot.short_record[i].load(std::memory_order_relaxed);
  } else {
    copy_from_ring(shared_, size_and_offset >> 32, size, record);
  }
  // The copy comes first: once the parent sees this, it may reuse the slot.
  Word pending = claim_word(ticket, Claim::pending);
  SharedWord& claim = claims_[ticket % Layout::slot_count];
  if (!claim.compare_exchange_strong(pending, claim_word(ticket, mine_))) return false;
  ++cursor_;
  return true;
}

}  // namespace isopool::detail
