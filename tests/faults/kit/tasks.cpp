#include "kit/tasks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include <isopool/task.hpp>
#include <isopool/this_task.hpp>

#include "kit/board.hpp"

namespace faults {

int echo(int value) { return value; }

int own_pid() { return getpid(); }

int answer_for(int id) { return (id * 7919) + 1; }

int answer(int id) {
  board().record_run(id);
  return answer_for(id);
}

int answer_after(int id, int microseconds) {
  board().record_run(id);
  spin_for(std::chrono::microseconds(microseconds));
  return answer_for(id);
}

int answer_or_crash(int id, bool crash) { return answer_or_suffer(id, crash ? Mishap::crash : Mishap::none); }

int answer_after_crashes(int id, int crashes) {
  return board().record_run(id) <= crashes ? die(Death::null_write) : answer_for(id);
}

int hold() {
  board().started.add();
  board().released.wait_for(1);
  return 0;
}

int hold_until_stop_requested() {
  board().started.add();
  while (!isopool::this_task::stop_requested()) std::this_thread::yield();
  return 0;
}

int spin_with_signals_blocked() {
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  board().started.add();
  spin_for(std::chrono::minutes(5));
  return 0;
}

int answer_or_suffer(int id, Mishap mishap) {
  board().record_run(id);
  if (mishap == Mishap::exception) throw std::domain_error("mishap");
  if (mishap == Mishap::crash) return die(Death::null_write);
  if (mishap == Mishap::overrun) return hold_until_stop_requested();
  return answer_for(id);
}

std::string bytes_for(int id, std::size_t size) {
  // The period is a prime, so a block that lands a power of two away from its place shows.
  constexpr int period = 251;
  std::string bytes;
  bytes.reserve(size + period);
  for (int i = 0; i < period; ++i) bytes += static_cast<char>(id + i);
  while (bytes.size() < size) bytes.append(bytes, 0, size - bytes.size());
  bytes.resize(size);
  return bytes;
}

std::string echo_bytes(int id, std::string bytes, bool crash) {
  answer_or_crash(id, crash);
  return bytes;
}

void spin_for(std::chrono::microseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

}  // namespace faults

ISOPOOL_TASK(faults::echo);
ISOPOOL_TASK(faults::own_pid);
ISOPOOL_TASK(faults::answer);
ISOPOOL_TASK(faults::answer_after);
ISOPOOL_TASK(faults::answer_or_crash);
ISOPOOL_TASK(faults::answer_after_crashes);
ISOPOOL_TASK(faults::hold);
ISOPOOL_TASK(faults::hold_until_stop_requested);
ISOPOOL_TASK(faults::spin_with_signals_blocked);
ISOPOOL_TASK(faults::answer_or_suffer);
ISOPOOL_TASK(faults::echo_bytes);
