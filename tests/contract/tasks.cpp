#include "contract/tasks.hpp"

#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace isopool::test {
namespace {

bool await_stop_request() {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!this_task::stop_requested() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return this_task::stop_requested();
}

}  // namespace

int square(int n) { return n * n; }

int add(int a, int b) { return a + b; }

int fail(const std::string& message) { throw std::runtime_error(message); }

int hold(const Gate& gate, int value) {
  gate.pass();
  return value;
}

int count_run(const Counter& runs) { return runs.increment(); }

void count_silently(const Counter& runs) { runs.increment(); }

int run_until_stopped(const Counter& starts) {
  starts.increment();
  return await_stop_request() ? 1 : 0;
}

std::unique_ptr<int> box(int value) { return std::make_unique<int>(value); }

int unbox(std::unique_ptr<int> boxed) { return *boxed; }

int ScriptedSquare::operator()(int item) const {
  runs.increment();
  if (item == waits_at_gate) gate.pass();
  if (item == throws) throw std::runtime_error("item " + std::to_string(item));
  if (item == runs_until_stopped) await_stop_request();
  if (item == aborts) std::abort();
  if (item == aborts_once) {
    gate.open();
    gate.pass();
    if (gate.arrivals() == 1) std::abort();
  }
  return item * item;
}

}  // namespace isopool::test
