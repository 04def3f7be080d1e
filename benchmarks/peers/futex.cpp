// No pool at all: two processes that wake each other through a futex. The floor for a pool that sleeps.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <new>

#include "tiny_tasks.hpp"

namespace {

// Carries one value at a time from one process to the other.
class alignas(128) Mailbox {
 public:
  void send(std::int64_t value) {
    value_ = value;
    full_.store(1);
    syscall(SYS_futex, &full_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  std::int64_t receive() {
    while (full_.exchange(0) == 0) syscall(SYS_futex, &full_, FUTEX_WAIT, 0, nullptr, nullptr, 0);
    return value_;
  }

 private:
  std::atomic<std::uint32_t> full_{0};
  std::int64_t value_ = 0;
};

Mailbox* map_mailbox() {
  void* page = mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  bench::check(page != MAP_FAILED, "a shared page can be mapped");
  return new (page) Mailbox;
}

class Futex {
 public:
  static constexpr std::string_view name = "futex";

  Futex() {
    bench::check(child_ >= 0, "a child can be forked");
    if (child_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) back_->send(there_->receive());
  }
  Futex(const Futex&) = delete;
  Futex& operator=(const Futex&) = delete;
  ~Futex() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  [[nodiscard]] std::vector<pid_t> worker_pids() const { return {child_}; }
  static std::int64_t get(Mailbox* answer) { return answer->receive(); }

  Mailbox* add(std::int64_t a, std::int64_t b) {
    there_->send(a + b);
    return back_;
  }

 private:
  Mailbox* there_ = map_mailbox();
  Mailbox* back_ = map_mailbox();
  pid_t child_ = fork();
};

}  // namespace

int main(int argc, char** argv) { return bench::run(bench::round_trip_workloads<Futex>(), argc, argv); }
