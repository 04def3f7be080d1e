#include "os/thread.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <memory>

#include "os/error.hpp"
#include "os/modules.hpp"
#include "os/shared_memory.hpp"

namespace isopool::os {
namespace {

// Starts with room for glibc's own part of a thread, and for the library's frames below a task.
constinit std::size_t stack_overhead = std::size_t{128} << 10;

constinit thread_local std::jmp_buf* thread_start = nullptr;

// Libraries that are loaded later keep their thread-local storage on the heap.
[[gnu::constructor(101)]] void measure_thread_local_storage() {
  for (const Module& module : loaded_modules().modules) stack_overhead += module.thread_local_size;
}

}  // namespace

std::size_t default_stack_size() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_STACK, &limit);
  pthread_attr_t attributes;
  std::size_t for_new_threads = 0;  // the program may have set it with pthread_setattr_default_np()
  ::pthread_attr_init(&attributes);
  ::pthread_attr_getstacksize(&attributes, &for_new_threads);
  ::pthread_attr_destroy(&attributes);
  constexpr std::size_t least = std::size_t{8} << 20;
  return std::max(
      {least, for_new_threads, limit.rlim_cur == RLIM_INFINITY ? std::size_t{256} << 20 : limit.rlim_cur});
}

std::size_t gross_stack_size(std::size_t usable) noexcept {
  constexpr std::size_t more_than_can_be_mapped = std::size_t{1} << 60;
  return (std::min(usable, more_than_can_be_mapped) + stack_overhead) / page_granule * page_granule +
         page_granule;
}

std::optional<std::size_t> stack_left() noexcept {
  // Kept, since for the main thread glibc reads /proc.
  static constinit thread_local void* lowest = nullptr;
  static constinit thread_local std::size_t size = 0;
  if (size == 0) {
    pthread_attr_t attributes;
    if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return std::nullopt;
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
  }
  const std::size_t left =
      reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<std::uintptr_t>(lowest);
  return left < size ? std::optional(left) : std::nullopt;
}

void name_this_thread(const std::string& name) noexcept { ::prctl(PR_SET_NAME, name.c_str()); }

void end_this_thread() noexcept {
  if (thread_start != nullptr) std::longjmp(*thread_start, 1);
}

Thread::Thread(const std::string& name, std::function<void()> body, std::size_t stack_size) {
  start(name, std::move(body), nullptr, gross_stack_size(stack_size));
}

Thread::Thread(const std::string& name, std::function<void()> body, std::span<std::byte> stack) {
  start(name, std::move(body), stack.data(), stack.size());
}

void Thread::start(const std::string& name, std::function<void()> body, void* stack, std::size_t stack_size) {
  using Launch = std::pair<std::string, std::function<void()>>;
  auto launch = std::make_unique<Launch>(name, std::move(body));
  const auto run = [](void* given) -> void* {
    std::jmp_buf start;
    if (setjmp(start) != 0) return nullptr;
    thread_start = &start;
    const std::unique_ptr<Launch> own(static_cast<Launch*>(given));
    name_this_thread(own->first);
    own->second();
    return nullptr;
  };

  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, stack_size);
  ::pthread_attr_setguardsize(&attributes, stack_guard_size);
  if (stack != nullptr) ::pthread_attr_setstack(&attributes, stack, stack_size);
  pthread_t thread{};
  const int code = ::pthread_create(&thread, &attributes, run, launch.get());
  ::pthread_attr_destroy(&attributes);
  if (code != 0) throw system_error("start the thread " + name, code);
  [[maybe_unused]] const Launch* handed_over = launch.release();
  handle_ = thread;
  // Either naming may come first; with both, nobody sees the thread under its creator's name.
  ::pthread_setname_np(thread, name.c_str());
}

void Thread::join() noexcept {
  if (handle_) ::pthread_join(*std::exchange(handle_, std::nullopt), nullptr);
}

void Thread::detach() noexcept {
  if (handle_) ::pthread_detach(*std::exchange(handle_, std::nullopt));
}

}  // namespace isopool::os
