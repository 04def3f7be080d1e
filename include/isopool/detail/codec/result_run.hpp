// The loop over a chunk's items is compiled with the task. This is all that it does between two items.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "isopool/detail/codec/checksum.hpp"
#include "isopool/detail/os/prefetch.hpp"

namespace isopool::detail {

/// Notices a change in any of a few words. They stand for all the rare events that interrupt a run of items.
class Attention {
 public:
  using Words = std::array<const void*, 7>;

  /// The part of a counter or pointer that changes first.
  template <class T>
  [[nodiscard]] static const void* low_half_of(const T* word) noexcept {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the word may be a pointer
    constexpr std::size_t high_bytes = sizeof(T) - sizeof(AnyWord);
    return reinterpret_cast<const std::byte*>(word) +
           (std::endian::native == std::endian::big ? high_bytes : 0);
  }

  void watch(const Words& words) noexcept {
    words_ = words;
    first_seen_ = load(words.front());
    seen_ = sum();
  }
  [[nodiscard]] bool has_first_changed() const noexcept { return load(words_.front()) != first_seen_; }
  [[nodiscard]] bool is_wanted() const noexcept { return sum() != seen_; }

 private:
  using AnyWord [[gnu::may_alias]] = std::uint32_t;

  [[nodiscard]] static std::uint32_t load(const void* word) noexcept {
    return __atomic_load_n(static_cast<const AnyWord*>(word), __ATOMIC_RELAXED);
  }
  /// Only the last word may fall, and only by one. Its weight is the only odd one, so no rise can hide that.
  [[nodiscard]] std::uint32_t sum() const noexcept {
    std::uint32_t total = 0;
#pragma GCC unroll 7
    for (const void* const word : words_) total = 2 * total + load(word);
    return total;
  }

  Words words_{};
  std::uint32_t seen_ = 0;
  std::uint32_t first_seen_ = 0;
};

/// Where a worker writes the results of consecutive items, in memory that it shares with its parent.
struct ResultRun {
  /// Results up to this size are written without a call.
  static constexpr std::size_t largest_fixed_size = 256;

  /// Even an item that returns nothing takes a word, so that the checksum counts it. In a run of nothing
  /// else those words are zeros that nobody writes or reads.
  [[nodiscard]] static constexpr std::size_t words_of(std::size_t result_size) noexcept {
    return result_size == 0 ? 1 : words_for(result_size);
  }

  /// Adds results of one size. It works on copies, which the task cannot reach and so may stay in registers.
  class Cursor {
   public:
    explicit Cursor(ResultRun& run) noexcept
        : run_(run),
          place_(run.ring + run.position % capacity),
          position_(run.position),
          checksum_(run.checksum) {}
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor() {
      run_.position = position_;
      run_.checksum = checksum_;
    }

    /// False if the run is over, or the worker has something else to see to.
    template <std::size_t Size>
    [[nodiscard]] bool try_add([[maybe_unused]] const void* result) noexcept {
      if (position_ >= run_.fixed_end || run_.attention.is_wanted()) [[unlikely]]
        return false;
      if constexpr (Size == 0) {
        checksum_.add_zeros(1);
      } else {
        std::array<Word, words_of(Size)> padded{};
        std::memcpy(padded.data(), result, Size);
        // The parent has read this line since it was last written.
        os::prefetch_to_write(place_ + prefetched_words);
        for (const Word word : padded) checksum_.add(*place_++ = word);
      }
      mark_->store(checksum_.head_at(position_ += words_of(Size)), std::memory_order_release);
      return true;
    }

   private:
    ResultRun& run_;
    std::atomic<Word>* const mark_ = run_.mark;
    Word* place_;
    std::uint64_t position_;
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
