#include "future/waiter.hpp"

#include <string>
#include <utility>

#include "future/watched_wait.hpp"

namespace isopool::detail {

Waiter::Waiter(std::vector<CoreRef> futures, ReturnWhen wake_when)
    : futures_(std::move(futures)), links_(futures_.size()), wake_when_(wake_when), size_(futures_.size()) {
  for (const CoreRef& future : futures_) static_cast<void>(future->done());  // throws before any is attached
  completed_.reserve(size_);
  std::vector<std::size_t> done_already;
  done_already.reserve(size_);

  std::size_t duplicates = 0;
  bool failed_already = false;
  for (std::size_t i = 0; i < futures_.size(); ++i) {
    links_[i].waiter = this;
    const FutureCore::Attachment attachment = futures_[i]->attach(links_[i]);
    if (attachment == FutureCore::Attachment::duplicate) {
      futures_[i] = nullptr;
      ++duplicates;
    } else if (attachment == FutureCore::Attachment::done) {
      done_already.push_back(i);
      failed_already |= futures_[i]->status() == Status::failed;
    }
  }

  const os::LockGuard lock(mutex_);
  completed_.insert(completed_.begin(), done_already.begin(), done_already.end());
  size_ -= duplicates;
  saw_failure_ |= failed_already;
}

Waiter::~Waiter() { detach_all(); }

void Waiter::notify(const WaiterLink& link, Status ending) noexcept {
  {
    const os::LockGuard lock(mutex_);
    completed_.push_back(static_cast<std::size_t>(&link - links_.data()));
    saw_failure_ |= ending == Status::failed;
    if (!is_satisfied()) return;
  }
  satisfied_.notify();
}

bool Waiter::is_satisfied() const noexcept {
  return completed_.size() == size_ || (wake_when_ == ReturnWhen::first_exception && saw_failure_) ||
         (wake_when_ == ReturnWhen::first_completed && completed_.size() > popped_);
}

bool Waiter::wait(Deadline deadline) {
  if (const os::LockGuard lock(mutex_); is_satisfied()) return true;
  if (!goals_) {
    goals_.emplace(wake_when_ == ReturnWhen::all_completed ? Goals::Need::all : Goals::Need::any,
                   [this](Goals& goals) { list_goals(goals); });
  }
  for (WatchedWait watch("some futures", *goals_);;) {
    const Wait wait = satisfied_.watch(deadline);
    if (const os::LockGuard lock(mutex_); is_satisfied()) return true;
    if (!watch.sleep(wait, awaited_pool().get())) return false;
  }
}

std::shared_ptr<Backend> Waiter::awaited_pool() noexcept {
  for (; first_unsettled_ < futures_.size(); ++first_unsettled_) {
    const CoreRef& future = futures_[first_unsettled_];
    if (std::shared_ptr<Backend> pool = future ? future->pool() : nullptr) return pool;
  }
  return nullptr;
}

void Waiter::list_goals(Goals& goals) const {
  for (const CoreRef& future : futures_) {
    if (future) goals.add(*future);
  }
}

CoreRef Waiter::pop() noexcept {
  const std::size_t index = [&] {
    const os::LockGuard lock(mutex_);
    return completed_[popped_++];
  }();
  // This also waits for the future's lock, under which its status becomes final.
  futures_[index]->detach(links_[index]);
  return std::move(futures_[index]);
}

std::vector<CoreRef> Waiter::release() noexcept {
  detach_all();
  std::erase(futures_, nullptr);
  return std::move(futures_);
}

void Waiter::detach_all() noexcept {
  for (std::size_t i = 0; i < futures_.size(); ++i) {
    if (futures_[i]) futures_[i]->detach(links_[i]);
  }
}

Completions::Completions(std::vector<CoreRef> futures, Timeout timeout) : deadline_(deadline_after(timeout)) {
  waiter_ = std::make_unique<Waiter>(std::move(futures), ReturnWhen::first_completed);
}

Completions::Completions(Completions&&) noexcept = default;
Completions& Completions::operator=(Completions&&) noexcept = default;
Completions::~Completions() = default;

bool Completions::empty() const noexcept { return !waiter_ || waiter_->unpopped() == 0; }

CoreRef Completions::pop() {
  if (empty()) throw InvalidStateError("as_completed has no more futures");
  if (!waiter_->wait(deadline_)) {
    const std::unique_ptr<Waiter> ended = std::move(waiter_);
    throw TimeoutError(std::to_string(ended->unpopped()) + " of " + std::to_string(ended->size()) +
                       " futures unfinished");
  }
  return waiter_->pop();
}

std::vector<CoreRef> wait_for(std::vector<CoreRef> futures, ReturnWhen when, Timeout timeout) {
  const Deadline deadline = deadline_after(timeout);
  Waiter waiter(std::move(futures), when);
  waiter.wait(deadline);
  return waiter.release();
}

}  // namespace isopool::detail
