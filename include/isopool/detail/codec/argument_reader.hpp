// How the loop over a chunk finds each item's arguments.
#pragma once

#include <cstdint>
#include <memory>

#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/codec/codec.hpp"
#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

/// How far an item has come, which tells whose fault an exception is.
enum class ItemStep : std::uint8_t { loading, running, saving };

/// Sending it with each call costs less than sharing it, and runs no user code.
template <class T>
concept TravelsInline = Flat<T> && sizeof(T) <= 64;

template <class... Values>
concept MayBeCounted = (CountableInteger<Values> || ...);

template <class... Values>
class ArgumentReader {
 public:
  ArgumentReader(Reader& all, CountedArguments counted, ItemStep& step) noexcept
      : all_(all), counted_(counted), step_(step) {}

  [[nodiscard]] Reader& for_next_item() noexcept {
    step_ = ItemStep::loading;
    if constexpr (MayBeCounted<Values...>) {
      if (counted_) all_.skip_to(counted_.next<Values...>());
    }
    return all_;
  }
  void note_loaded() noexcept { step_ = ItemStep::running; }

 private:
  Reader& all_;
  CountedArguments counted_;
  ItemStep& step_;
};

/// Loading a few bytes cannot fail. Each item gets a reader of a constant size, which compiles to a pointer.
template <class... Values>
  requires((Verbatim<Values> && TravelsInline<Values>) && ...)
class ArgumentReader<Values...> {
 public:
  ArgumentReader(Reader& all, CountedArguments counted, ItemStep& step) noexcept
      : all_(all), counted_(counted), item_(all.rest()) {
    step = ItemStep::running;
  }
  ArgumentReader(const ArgumentReader&) = delete;
  ArgumentReader& operator=(const ArgumentReader&) = delete;
  ~ArgumentReader() { all_.skip_to(item_.rest().data()); }

  [[nodiscard]] Reader& for_next_item() noexcept {
    const std::byte* next = item_.rest().data();
    if constexpr (MayBeCounted<Values...>) {
      if (counted_) next = counted_.next<Values...>();
    }
    return *std::construct_at(&item_, Bytes(next, (sizeof(Values) + ... + 0)));
  }
  void note_loaded() noexcept {}

 private:
  Reader& all_;
  CountedArguments counted_;
  union {
    Reader item_;  // it opens no archive, and a destructor that might close one would keep it in memory
  };
};

}  // namespace isopool::detail
