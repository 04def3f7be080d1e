#include "future/callback_loop.hpp"

namespace isopool::detail {

void CallbackLoop::run(std::unique_ptr<Callback> callback) noexcept {
  try {
    callback->run(queue_);
  } catch (...) {
    report_callback_error();
  }
}

void CallbackLoop::take_arrivals() noexcept {
  for (CallbackLoop* loop = this; loop != nullptr; loop = loop->outer_) {
    if (loop->inbox_ != nullptr) loop->inbox_->move_callbacks_to(loop->queue_);
  }
}

bool CallbackLoop::has_arrivals() const noexcept {
  for (const CallbackLoop* loop = this; loop != nullptr; loop = loop->outer_) {
    if (loop->inbox_ != nullptr && loop->inbox_->has_callbacks()) return true;
  }
  return false;
}

bool CallbackLoop::has_queued_callbacks() const noexcept {
  for (const CallbackLoop* loop = this; loop != nullptr; loop = loop->outer_) {
    if (!loop->queue_.empty()) return true;
  }
  return false;
}

bool CallbackLoop::run_next() noexcept {
  take_arrivals();
  for (CallbackLoop* loop = this; loop != nullptr; loop = loop->outer_) {
    if (loop->queue_.empty()) continue;
    loop->run(loop->queue_.pop());
    return true;
  }
  return false;
}

bool CallbackLoop::run_awaited(const std::function<bool(const FutureCore*)>& is_awaited) {
  const auto is_wanted = [&](const Callback& callback) {
    return callback.is_urgent || (callback.completes != nullptr && is_awaited(callback.completes));
  };
  for (CallbackLoop* loop = this; loop != nullptr; loop = loop->outer_) {
    if (std::unique_ptr<Callback> callback = loop->queue_.remove_last_if(is_wanted)) {
      loop->run(std::move(callback));
      return true;
    }
  }
  return false;
}

}  // namespace isopool::detail
