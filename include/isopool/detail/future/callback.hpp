#pragma once

#include <memory>
#include <utility>

namespace isopool::detail {

class CallbackQueue;
class FutureCore;

/// Work that follows a completion. It never runs under a lock.
class Callback {
 public:
  Callback() = default;
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  virtual ~Callback() = default;

  /// A callback that completes another future leaves that one's callbacks in `to_run` instead of calling
  /// them, so a chain of any length runs in a loop and not down the stack.
  virtual void run(CallbackQueue& to_run) = 0;

  /// The future that waits for this callback, if one is known to. It is only compared.
  const FutureCore* completes = nullptr;
  /// Other work waits for this one, so it must not wait behind the user's callbacks.
  bool is_urgent = false;

 private:
  friend class CallbackQueue;
  Callback* next_ = nullptr;
  Callback* previous_ = nullptr;
};

/// First in, first out, but for urgent callbacks, which go in front. In one word: a circular list held by its
/// last element.
class CallbackQueue {
 public:
  CallbackQueue() = default;
  CallbackQueue(const CallbackQueue&) = delete;
  CallbackQueue& operator=(const CallbackQueue&) = delete;
  ~CallbackQueue() {
    if (!empty()) clear();
  }

  [[nodiscard]] bool empty() const noexcept { return last_ == nullptr; }
  void push(std::unique_ptr<Callback> callback) noexcept;
  /// Moves all of `other` to the end of this queue.
  void splice(CallbackQueue& other) noexcept;
  void push_front(std::unique_ptr<Callback> callback) noexcept;
  /// The callback must be in this queue.
  std::unique_ptr<Callback> remove(Callback& callback) noexcept;
  std::unique_ptr<Callback> pop() noexcept;
  /// Removes the newest callback that `is_wanted`. Returns null if there is none.
  template <class Predicate>
  [[nodiscard]] std::unique_ptr<Callback> remove_last_if(Predicate is_wanted) {
    for (Callback* callback = last_; callback != nullptr; callback = callback->previous_) {
      if (is_wanted(*callback)) return remove(*callback);
      if (callback == last_->next_) break;
    }
    return nullptr;
  }

  [[nodiscard]] bool has_urgent() const noexcept { return !empty() && last_->next_->is_urgent; }
  [[nodiscard]] bool has_only_urgent() const noexcept { return empty() || last_->is_urgent; }
  /// Null unless the first one is urgent.
  [[nodiscard]] std::unique_ptr<Callback> pop_urgent() noexcept;
  /// As `splice`, but the urgent ones of `other` go in front, in reverse.
  void merge(CallbackQueue& other) noexcept;
  /// Runs callbacks until none is left. What one throws is reported on standard error.
  void run() noexcept;

 private:
  void clear() noexcept;

  Callback* last_ = nullptr;
};

/// Call while handling what a callback threw. Prints it on standard error.
void report_callback_error() noexcept;

template <class F>
std::unique_ptr<Callback> make_callback(F function) {
  struct Adapter final : Callback {
    explicit Adapter(F&& adapted) : body(std::move(adapted)) {}
    void run(CallbackQueue& to_run) override { body(to_run); }
    F body;
  };
  return std::unique_ptr<Callback>(new Adapter(std::move(function)));
}

}  // namespace isopool::detail
