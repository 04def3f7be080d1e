#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>

#include "isopool/detail/future/completions.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// Gives out futures in the order in which they complete, as `as_completed` does, while more are added.
///
/// Any thread may use it. Each call takes constant time besides its wait. Destroying it cancels nothing.
template <class T>
class CompletionQueue {
 public:
  /// Takes a future from the queue only when it is compared or read, so leaving a loop loses none.
  class iterator {  // NOLINT(*-identifier-naming)
   public:
    using iterator_concept = std::input_iterator_tag;
    using value_type = Future<T>;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    explicit iterator(CompletionQueue& queue) noexcept : queue_(&queue) {}

    Future<T>& operator*() const { return fetch().value(); }
    Future<T>* operator->() const { return &**this; }
    iterator& operator++() {
      fetch().reset();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !fetch(); }

   private:
    std::optional<Future<T>>& fetch() const {
      if (!current_) current_ = queue_->next();
      return current_;
    }

    CompletionQueue* queue_ = nullptr;
    mutable std::optional<Future<T>> current_;
  };

  /// A future that is in the queue already is not added again.
  void add(const Future<T>& future) { completions_.add(detail::FutureAccess::state(future)); }

  /// Counts the futures that have been added and not given out, whether or not they are done.
  [[nodiscard]] std::size_t size() const noexcept { return completions_.size(); }

  /// Waits for a future to be done, and removes it. Returns nothing at once if the queue is empty. At the
  /// timeout it throws TimeoutError, and the queue stays as it was.
  [[nodiscard]] std::optional<Future<T>> next(Timeout timeout = {}) {
    detail::CoreRef done = completions_.pop(timeout);
    if (!done) return std::nullopt;
    return detail::future_of<T>(std::move(done));
  }

  /// An input range of what `next()` gives. The loop's body may add more.
  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

 private:
  detail::GrowingCompletions completions_;
};

}  // namespace isopool
