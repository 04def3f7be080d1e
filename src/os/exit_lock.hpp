#pragma once

#include <pthread.h>

#include <vector>

namespace isopool::os {

/// From glibc 2.41 on, exit() takes a lock and never releases it. A child that is forked from then on, as by
/// a static destructor, would hang in its own exit(). glibc neither resets that lock nor exports it.
class HeldExitLock {
 public:
  /// Finds the lock, if this thread or the main thread holds it.
  HeldExitLock();

  /// For a new child, in which the holder does not exist.
  void release_in_child() const noexcept;

 private:
  /// The layout of glibc's recursive locks.
  struct Lock {
    int state;  // 1 if it is held, and 2 if a thread waits as well
    int depth;
    pthread_t owner;
  };

  /// Any other lock among these is that of a stream, which glibc resets in a child too.
  std::vector<Lock*> candidates_;
};

}  // namespace isopool::os
