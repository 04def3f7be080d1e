#include "isopool/detail/future/callback.hpp"

#include <cstdio>
#include <new>

#include "future/callback_loop.hpp"
#include "future/describe.hpp"

namespace isopool::detail {

void report_callback_error() noexcept {
  try {
    std::fprintf(stderr, "isopool: a callback threw: %s\n", describe(std::current_exception()).c_str());
  } catch (const std::bad_alloc&) {
    std::fputs("isopool: a callback threw, and there is no memory to say what\n", stderr);
  }
}

void CallbackQueue::push(std::unique_ptr<Callback> callback) noexcept {
  CallbackQueue single;
  single.last_ = callback.release();
  single.last_->next_ = single.last_->previous_ = single.last_;
  splice(single);
}

void CallbackQueue::splice(CallbackQueue& other) noexcept {
  if (other.empty()) return;
  if (!empty()) {
    std::swap(last_->next_->previous_, other.last_->next_->previous_);
    std::swap(last_->next_, other.last_->next_);
  }
  last_ = std::exchange(other.last_, nullptr);
}

std::unique_ptr<Callback> CallbackQueue::remove(Callback& callback) noexcept {
  if (&callback == last_) last_ = callback.next_ != &callback ? callback.previous_ : nullptr;
  callback.previous_->next_ = callback.next_;
  callback.next_->previous_ = callback.previous_;
  return std::unique_ptr<Callback>(&callback);
}

void CallbackQueue::push_front(std::unique_ptr<Callback> callback) noexcept {
  Callback* const last = last_;
  push(std::move(callback));
  if (last != nullptr) last_ = last;
}

std::unique_ptr<Callback> CallbackQueue::pop() noexcept { return remove(*last_->next_); }

std::unique_ptr<Callback> CallbackQueue::pop_urgent() noexcept { return has_urgent() ? pop() : nullptr; }

void CallbackQueue::merge(CallbackQueue& other) noexcept {
  while (other.has_urgent()) push_front(other.pop());
  splice(other);
}

[[gnu::noinline]] void CallbackQueue::clear() noexcept {
  while (!empty()) pop();
}

void CallbackQueue::run() noexcept {
  if (!empty()) CallbackLoop(*this).run();
}

}  // namespace isopool::detail
