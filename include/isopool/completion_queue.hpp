#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>

#include "isopool/detail/future/completions.hpp"
#include "isopool/future.hpp"

namespace isopool {

/// A CompletionQueue returns futures in the order in which they finish, like `as_completed`, and lets you add
/// more meanwhile.
///
/// Any thread may use it. Apart from waiting, each call takes constant time. Destroying it cancels nothing.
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

  /// Adds a future, unless it is in the queue already.
  void add(const Future<T>& future) { completions_.add(detail::FutureAccess::state(future)); }

  /// Counts the futures that are in the queue, whether or not they are done.
  [[nodiscard]] std::size_t size() const noexcept { return completions_.size(); }

  /// Waits until a future is done, removes it and returns it. If the queue is empty, it returns an empty
  /// optional at once. If the timeout expires, it throws TimeoutError and leaves the queue unchanged.
  [[nodiscard]] std::optional<Future<T>> next(Timeout timeout = {}) {
    detail::CoreRef done = completions_.pop(timeout);
    if (!done) return std::nullopt;
    return detail::future_of<T>(std::move(done));
  }

  /// The queue is an input range of what `next()` returns. The body of a loop over it may add more futures.
  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

 private:
  detail::GrowingCompletions completions_;
};

}  // namespace isopool
