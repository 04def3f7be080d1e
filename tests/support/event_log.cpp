#include "support/event_log.hpp"

#include <stdexcept>
#include <string>

#include "support/counter.hpp"

namespace isopool::test {

void EventLog::add(int event) {
  // Notifies under the lock, since the waiter may destroy the log as soon as it has the event.
  const std::scoped_lock lock(mutex_);
  events_.push_back(event);
  grown_.notify_all();
}

std::vector<int> EventLog::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

std::vector<int> EventLog::wait_for(std::size_t count) const {
  std::unique_lock lock(mutex_);
  if (!grown_.wait_for(lock, patience, [&] { return events_.size() >= count; })) {
    throw std::runtime_error("saw " + std::to_string(events_.size()) + " of " + std::to_string(count) +
                             " events");
  }
  return events_;
}

}  // namespace isopool::test
