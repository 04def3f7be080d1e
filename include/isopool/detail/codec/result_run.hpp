// The loop over a chunk's items is compiled with the task. This is all that it does between two items.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "isopool/detail/codec/checksum.hpp"
#include "isopool/detail/os/prefetch.hpp"

namespace isopool::detail {

/// Notices a change in any of a few words. They stand for all the rare events that interrupt a run of items.
class Attention {
 public:
  /// Only their sum is compared. No change hides another: counters only rise, and a pointer either does too
  /// or jumps far. The first pointer may fall by a few bytes, so it is scaled until that is far.
  struct Words {
    const std::atomic<Word>* first;       // a counter too
    std::array<const void*, 2> counters;  // of 32 bits
    std::array<const void*, 3> pointers;
  };

  /// What the words were at one time.
  struct Look {
    [[nodiscard]] bool has_first_changed() const noexcept { return load(*first_word) != first; }

    const std::atomic<Word>* first_word;
    Word first;
    Word sum;
  };

  void watch(const Words& words) noexcept {
    words_ = words;
    seen_ = look().sum;
  }
  [[nodiscard]] Look look() const noexcept {
    const std::atomic<Word>* const first_word = words_.first;
    const Word first = load(*first_word);
    const auto& counters = words_.counters;
    const auto& pointers = words_.pointers;
    const std::uint32_t counts = counter_at(counters[0]) + counter_at(counters[1]);
    return {
        first_word, first,
        first + counts + pointer_at(pointers[0]) * scale + pointer_at(pointers[1]) + pointer_at(pointers[2])};
  }
  [[nodiscard]] bool is_wanted(const Look& now) const noexcept { return now.sum != seen_; }

 private:
  using AnyCounter [[gnu::may_alias]] = std::uint32_t;
  using AnyPointer [[gnu::may_alias]] = std::uintptr_t;

  static constexpr Word scale = 1'000'000'007;

  /// The compiler moves no other load before this one. So those can be plain, and join their additions.
  [[nodiscard]] static Word load(const std::atomic<Word>& word) noexcept {
    const Word value = word.load(std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return value;
  }
  [[nodiscard]] static std::uint32_t counter_at(const void* word) noexcept {
    return *static_cast<const AnyCounter*>(word);
  }
  [[nodiscard]] static Word pointer_at(const void* word) noexcept {
    return *static_cast<const AnyPointer*>(word);
  }

  Words words_{};
  Word seen_ = 0;
};

/// Where a worker writes the results of consecutive items, in memory that it shares with its parent.
struct ResultRun {
  /// Results up to this size are written without a call.
  static constexpr std::size_t largest_fixed_size = 256;

  /// Even an item that returns nothing takes a word, so that the mark counts it. In a run of nothing else,
  /// nobody writes or reads those words.
  [[nodiscard]] static constexpr std::size_t words_of(std::size_t result_size) noexcept {
    return result_size == 0 ? 1 : words_for(result_size);
  }

  /// Adds results of one size. It works on copies, which the task cannot reach and so may stay in registers.
  class Cursor {
   public:
    explicit Cursor(ResultRun& run) noexcept
        : run_(run),
          place_(run.ring + run.position % capacity),
          position_(Checksum::spread(run.position)),
          end_(Checksum::spread(std::max(run.position, run.fixed_end))),
          checksum_(run.checksum) {}
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor() {
      run_.position += static_cast<std::uint32_t>(position_ - run_.position);
      run_.checksum = checksum_;
    }

    /// False if the run is over, or the worker has something else to see to. Calls `wake_parent` if the
    /// parent may have fallen asleep just before the result was published.
    template <std::size_t Size>
    [[nodiscard]] bool try_add([[maybe_unused]] const void* result, const auto& wake_parent) noexcept {
      if (position_ == end_) [[unlikely]]
        return false;
      const Attention::Look look = run_.attention.look();
      if (run_.attention.is_wanted(look)) [[unlikely]]
        return false;
      if constexpr (Size != 0) {
        std::array<Word, words_of(Size)> padded{};
        std::memcpy(padded.data(), result, Size);
        // The parent has read this line since it was last written.
        os::prefetch_to_write(place_ + prefetched_words);
        for (const Word word : padded) checksum_.add(*place_++ = word);
      }
      position_ += Checksum::spread(words_of(Size));
      mark_->store(checksum_.upper_half() + position_, std::memory_order_release);
      if (look.has_first_changed()) [[unlikely]]
        wake_parent();
      return true;
    }

   private:
    ResultRun& run_;
    std::atomic<Word>* const mark_ = run_.mark;
    Word* place_;
    Word position_;  // spread, as is the end
    Word end_;
    Checksum checksum_;
  };

  static constexpr std::size_t prefetched_words = 128;
  /// The ring's size in words. No run wraps around its end.
  static constexpr std::size_t capacity = (std::size_t{1} << 20) / sizeof(Word);

  Word* ring = nullptr;
  /// A store here publishes the results so far, and moves the blame for a death to the next item. It pairs
  /// with the acquire in RunReader::mark().
  std::atomic<Word>* mark = nullptr;
  std::uint64_t position = 0;
  std::uint64_t fixed_end = 0;  // `try_add` writes no result that begins here or later
  Checksum checksum;
  Attention attention;  // its first word changes when the parent begins to sleep or to look
};

}  // namespace isopool::detail
