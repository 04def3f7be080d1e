#pragma once

#include <isopool/isopool.hpp>
#include <memory>
#include <string>

#include "support/counter.hpp"
#include "support/gate.hpp"

// The tasks that several files share. None relies on memory shared with the test.
namespace isopool::test {

int square(int n);
ISOPOOL_TASK(square);

int add(int a, int b);
ISOPOOL_TASK(add);

// Throws std::runtime_error.
int fail(const std::string& message);
ISOPOOL_TASK(fail);

// Returns `value` once the gate opens.
int hold(const Gate& gate, int value);
ISOPOOL_TASK(hold);

// Returns how many runs there have been, this one included.
int count_run(const Counter& runs);
ISOPOOL_TASK(count_run);

void count_silently(const Counter& runs);
ISOPOOL_TASK(count_silently);

// Counts its start, then runs until stop is requested. Returns 1 if it was, 0 if `patience` ran out.
int run_until_stopped(const Counter& starts);
ISOPOOL_TASK(run_until_stopped);

std::unique_ptr<int> box(int value);
ISOPOOL_TASK(box);

int unbox(std::unique_ptr<int> boxed);
ISOPOOL_TASK(unbox);

// A map task that squares its items and counts its runs. Each member names one item that behaves otherwise.
struct ScriptedSquare {
  static constexpr int none = -1;

  Counter runs{};
  Gate gate{};
  int waits_at_gate = none;
  int throws = none;  // std::runtime_error("item N")
  int runs_until_stopped = none;
  int aborts = none;
  int aborts_once = none;  // counts its attempts as arrivals at the gate, which it opens

  static ScriptedSquare create() { return {.runs = Counter::create(), .gate = Gate::create()}; }
  int operator()(int item) const;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & runs & gate & waits_at_gate & throws & runs_until_stopped & aborts & aborts_once;
  }
};

}  // namespace isopool::test
