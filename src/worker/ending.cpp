#include "worker/ending.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <new>

#include "os/elf_destructors.hpp"
#include "os/thread.hpp"
#include "worker/output.hpp"

// glibc's at_quick_exit, but its handler is also given the status.
// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" int __cxa_at_quick_exit(void (*handler)(void* unused, int status), void* module);

// Linked in under --coverage. The executable's own destructor would write the counts, but is the host's.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" [[gnu::weak]] void __gcov_reset();
extern "C" [[gnu::weak]] void __gcov_dump();
// NOLINTEND(*-reserved-identifier, *-identifier-naming, cert-dcl*)

namespace isopool::detail {

void hide_exit_handlers_of_host() {
  if (&__gcov_reset != nullptr) __gcov_reset();  // the host writes what it has counted itself
  // Handlers run in reverse order, so exit() ends here.
  const auto end_exit = [](int status, void* hosts_modules) {
    flush_at_exit();
    try {
      os::run_destructors_of_libraries_since(*static_cast<const os::ModuleList*>(hosts_modules));
    } catch (const std::bad_alloc&) {
      status = EXIT_FAILURE;  // which the parent reports
    }
    if (&__gcov_dump != nullptr) __gcov_dump();
    flush_at_exit();
    ::_exit(status);
  };
  const auto end_quick_exit = [](void* /*unused*/, int status) { ::_exit(status); };
  if (::on_exit(end_exit, new os::ModuleList(os::loaded_modules())) != 0 ||
      ::__cxa_at_quick_exit(end_quick_exit, nullptr) != 0) {
    throw std::bad_alloc();
  }
}

void die_with_parent() noexcept { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

void die_when_closed(const os::Descriptor& read_end) noexcept {
  ::fcntl(read_end.get(), F_SETOWN, ::getpid());
  ::fcntl(read_end.get(), F_SETSIG, SIGKILL);
  ::fcntl(read_end.get(), F_SETFL, O_ASYNC | O_NONBLOCK);
}

void exit_in_order() {
  // exit() alone would skip the destructors of pthread keys, and ending the thread alone would leave the
  // process to any thread that a task started. So a key's destructor calls exit(), in the round after all the
  // others.
  static pthread_key_t key;
  static int rounds = 0;
  const auto exit_in_second_round = [](void* value) {
    if (++rounds == 2) std::exit(EXIT_SUCCESS);
    ::pthread_setspecific(key, value);
  };
  if (::pthread_key_create(&key, exit_in_second_round) == 0 && ::pthread_setspecific(key, &key) == 0) {
    os::end_this_thread();
  }
  std::exit(EXIT_SUCCESS);
}

}  // namespace isopool::detail
