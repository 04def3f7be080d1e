#include "isopool/detail/future/callback.hpp"

#include <cstdio>
#include <new>

#include "future/describe.hpp"

namespace isopool::detail {
namespace {

constinit thread_local int running_queues = 0;

}  // namespace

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
  single.last_->next_ = single.last_;
  splice(single);
}

void CallbackQueue::splice(CallbackQueue& other) noexcept {
  if (other.empty()) return;
  if (!empty()) std::swap(last_->next_, other.last_->next_);
  last_ = std::exchange(other.last_, nullptr);
}

std::unique_ptr<Callback> CallbackQueue::pop() noexcept {
  Callback* first = last_->next_;
  if (first == last_) {
    last_ = nullptr;
  } else {
    last_->next_ = first->next_;
  }
  return std::unique_ptr<Callback>(first);
}

bool CallbackQueue::is_running_here() noexcept { return running_queues != 0; }

void CallbackQueue::run() noexcept {
  ++running_queues;
  while (!empty()) {
    try {
      pop()->run(*this);
    } catch (...) {
      report_callback_error();
    }
  }
  --running_queues;
}

}  // namespace isopool::detail
