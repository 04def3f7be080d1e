// Bytes that go to another process and back through shared memory, and nothing else. Each side works on a
// private copy, as a task and its caller do.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <vector>

#include "echoes.hpp"

namespace {

constexpr bench::EchoSize size = bench::echo_sizes.front();
using Bytes = std::vector<char>;

struct Channel {
  void send(const Bytes& bytes) {
    std::ranges::copy(bytes, buffer.begin());
    is_full.store(true, std::memory_order_release);
  }
  Bytes receive() {
    while (!is_full.load(std::memory_order_acquire)) sched_yield();
    is_full.store(false, std::memory_order_relaxed);
    return {buffer.begin(), buffer.end()};
  }

  alignas(128) std::atomic<bool> is_full;
  alignas(128) std::array<char, size.bytes> buffer;
};

void echo() {
  void* const memory =
      mmap(nullptr, 2 * sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  bench::check(memory != MAP_FAILED, "there is shared memory");
  auto& [there, back] = *new (memory) std::array<Channel, 2>();
  const pid_t worker = fork();
  bench::check(worker >= 0, "the worker starts");
  if (worker == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) back.send(there.receive());
  }
  const Bytes sent(size.bytes, 7);
  Bytes received;
  const bench::Action verify = [&] { bench::check(received == sent, "the bytes are intact"); };
  const bench::Timing timing = bench::measure({.samples = size.samples, .untimed = verify}, [&] {
    there.send(sent);
    received = back.receive();
  });
  kill(worker, SIGKILL);
  waitpid(worker, nullptr, 0);
  bench::report("bare-process", size.figure, 1e6 * timing.wall);
}

}  // namespace

int main(int argc, char** argv) { return bench::run({{"echo", echo}}, argc, argv); }
