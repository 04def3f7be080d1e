// The range that as_completed returns.
#pragma once

#include <iterator>
#include <utility>
#include <vector>

#include "isopool/detail/future/completions.hpp"
#include "isopool/detail/future/cursor_iterator.hpp"
#include "isopool/future.hpp"

namespace isopool::detail {

template <class T>
class [[nodiscard]] CompletedFutures {
 public:
  using iterator = CursorIterator<CompletedFutures, Future<T>&>;

  CompletedFutures(std::vector<CoreRef> futures, Timeout timeout)
      : completions_(std::move(futures), timeout) {}

  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

 private:
  friend iterator;

  [[nodiscard]] bool at_end() const noexcept { return timed_out_ || (!fetched_ && completions_.empty()); }

  Future<T>& current() {
    if (!fetched_) {
      timed_out_ = true;
      current_ = future_of<T>(completions_.pop());
      timed_out_ = false;
      fetched_ = true;
    }
    return current_;
  }

  void advance() {
    if (timed_out_) return;
    current() = {};
    fetched_ = false;
  }

  Completions completions_;
  Future<T> current_;
  bool fetched_ = false;
  bool timed_out_ = false;
};

}  // namespace isopool::detail
