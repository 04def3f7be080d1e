// Fails if its first exception still has one-time set-up to do after a fork server was made. In another
// thread, that set-up could have been under way during the fork.

#include <pthread.h>

#include <cstdlib>
#include <utility>

#include <isopool/fork_server.hpp>

namespace {

constinit int set_ups = 0;
constinit int set_ups_before_the_fork = 0;

}  // namespace

// Stands in for the C library's. No two threads of this program run at once.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_once(pthread_once_t* once, void (*set_up)()) {
  if (std::exchange(*once, 1) == 0) {
    ++set_ups;
    set_up();
  }
  return 0;
}

int main() {
  pthread_atfork([] { set_ups_before_the_fork = set_ups; }, nullptr, nullptr);
  const isopool::ForkServer server;
  try {
    throw EXIT_SUCCESS;
  } catch (int) {
    return set_ups == set_ups_before_the_fork ? EXIT_SUCCESS : EXIT_FAILURE;
  }
}
