#include <list>
#include <string>
#include <utility>

#include "future/completion_listener.hpp"
#include "future/describe.hpp"
#include "future/watched_wait.hpp"
#include "isopool/detail/future/completions.hpp"
#include "isopool/errors.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// A future calls `notify()` under its own lock, so nothing here takes a future's lock under `mutex_`.
class GrowingCompletions::State final : CompletionListener {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (Entries oldest; take_any(oldest); oldest.clear()) oldest.front().future->detach(oldest.front());
  }

  void add(FutureCore& future) {
    static_cast<void>(future.done());  // throws for one that can never be
    Entries fresh(1);
    Entry& entry = fresh.front();
    entry.waiter = this;
    entry.future = &future;
    entry.place = fresh.begin();
    {
      const os::LockGuard lock(mutex_);
      pending_.splice(pending_.end(), fresh);
    }
    // Once it is attached to an unfinished future, another thread may take the entry.
    const FutureCore::Attachment attachment = future.attach(entry);
    if (attachment == FutureCore::Attachment::done) notify(entry, future.status());
    if (attachment != FutureCore::Attachment::duplicate) return;
    {
      const os::LockGuard lock(mutex_);
      fresh.splice(fresh.end(), pending_, entry.place);
    }
    changed_.notify();
  }

  std::size_t size() noexcept {
    const os::LockGuard lock(mutex_);
    return pending_.size() + completed_.size();
  }

  CoreRef pop(Timeout timeout) {
    const Deadline deadline = deadline_after(timeout);
    Entries taken;
    for (;;) {
      const Wait wait = changed_.watch(deadline);
      std::pair<CoreRef, CoreRef> ends;
      {
        const os::LockGuard lock(mutex_);
        if (!completed_.empty()) {
          taken.splice(taken.end(), completed_, completed_.begin());
          break;
        }
        if (pending_.empty()) return nullptr;
        ends = {pending_.front().future, pending_.back().future};
      }
      // The oldest and the newest stand for all, which keeps the cost of a wait constant.
      Goals goals(Goals::Need::any, [&](Goals& list) { list.add(*ends.first), list.add(*ends.second); });
      if (!WatchedWait("some futures", goals).sleep(wait, ends.first->pool().get())) {
        throw TimeoutError("none of the queue's " + std::to_string(size()) + " futures was done after " +
                           describe(timeout.duration()));
      }
    }
    // This also waits for the future's lock, under which its status becomes final.
    taken.front().future->detach(taken.front());
    return std::move(taken.front().future);
  }

 private:
  struct Entry : WaiterLink {
    CoreRef future;
    std::list<Entry>::iterator place;
    mutable bool is_abandoned = false;  // it is in neither list
  };
  using Entries = std::list<Entry>;

  void notify(const WaiterLink& link, Status /*ending*/) noexcept override {
    const auto& entry = static_cast<const Entry&>(link);
    if (const os::LockGuard lock(mutex_); !entry.is_abandoned)
      completed_.splice(completed_.end(), pending_, entry.place);
    changed_.notify();
  }

  bool take_any(Entries& taken) noexcept {
    const os::LockGuard lock(mutex_);
    Entries& from = pending_.empty() ? completed_ : pending_;
    if (from.empty()) return false;
    from.front().is_abandoned = true;
    taken.splice(taken.end(), from, from.begin());
    return true;
  }

  os::Mutex mutex_;
  Entries pending_ ISOPOOL_GUARDED_BY(mutex_);
  Entries completed_ ISOPOOL_GUARDED_BY(mutex_);
  EventCount changed_;
};

GrowingCompletions::GrowingCompletions() : state_(std::make_unique<State>()) {}
GrowingCompletions::~GrowingCompletions() = default;

void GrowingCompletions::add(FutureCore& future) { state_->add(future); }
std::size_t GrowingCompletions::size() const noexcept { return state_->size(); }
CoreRef GrowingCompletions::pop(Timeout timeout) { return state_->pop(timeout); }

}  // namespace isopool::detail
