#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

namespace isopool::test {

// Numbers noted by the threads of one process, in order. Unlike a Counter, it also orders their memory.
class EventLog {
 public:
  void add(int event);
  std::vector<int> events() const;
  // The events, once there are `count`. Throws std::runtime_error when `patience` has run out.
  std::vector<int> wait_for(std::size_t count) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable grown_;
  std::vector<int> events_;
};

}  // namespace isopool::test
