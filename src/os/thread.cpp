#include "os/thread.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "os/error.hpp"
#include "os/fork.hpp"

namespace isopool::os {

SignalsBlocked::SignalsBlocked() noexcept {
  sigset_t all;
  ::sigfillset(&all);
  // Blocking these would only bypass the host's crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
  ::pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

SignalsBlocked::~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

void name_this_thread(const std::string& name) noexcept { ::prctl(PR_SET_NAME, name.c_str()); }

std::thread start_thread(const std::string& name, std::function<void()> body) {
  try {
    const std::lock_guard lock(runtime_mutex());  // std::thread words a failure from a message catalogue
    std::thread thread([name, run = std::move(body)] {
      name_this_thread(name);
      run();
    });
    // Either naming may come first; with both, nobody sees the thread under its creator's name.
    ::pthread_setname_np(thread.native_handle(), name.c_str());
    return thread;
  } catch (const std::system_error& error) {
    throw system_error("start the thread " + name, error.code().value());
  }
}

void run_on_fresh_thread(std::function<void()> body) {
  constexpr rlim_t usual_stack = rlim_t{8} << 20;
  // As wide as the gap under a main stack, so that a large frame cannot step over it.
  constexpr std::size_t guard = std::size_t{1} << 20;
  rlimit stack{};
  ::getrlimit(RLIMIT_STACK, &stack);

  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(
      &attributes, stack.rlim_cur == RLIM_INFINITY ? usual_stack : std::max(stack.rlim_cur, usual_stack));
  ::pthread_attr_setguardsize(&attributes, guard);
  pthread_t thread{};
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  const int code = ::pthread_create(&thread, &attributes, run, &body);
  ::pthread_attr_destroy(&attributes);
  if (code != 0) throw system_error("start a thread", code);
  ::pthread_join(thread, nullptr);
}

}  // namespace isopool::os
