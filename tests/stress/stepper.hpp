#pragma once

#include <sys/types.h>

#include <climits>
#include <cstdint>
#include <vector>

namespace faults {

// The address that a worker is at after each of its instructions.
using Trace = std::vector<std::uintptr_t>;

// How far a worker is to go.
struct Goal {
  int count = INT_MAX;  // instructions
  // A step costs as much as many thousand instructions. With a breakpoint, the worker runs at full speed
  // until it has come there that many times.
  std::uintptr_t breakpoint = 0;
  int arrivals = 0;
  Trace* record = nullptr;  // gets the address after each step
};

// Returns a goal with a breakpoint for each instruction of the trace.
[[nodiscard]] std::vector<Goal> goals_along(const Trace& trace);

// Holds a sleeping worker still, moves it an instruction at a time, and kills it at the end.
class Stepper {
 public:
  explicit Stepper(pid_t worker);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  Stepper(Stepper&&) = delete;
  Stepper& operator=(Stepper&&) = delete;
  ~Stepper();

  // Returns how many instructions ran: fewer than the goal's if the worker went to sleep with `last_id`
  // behind it.
  [[nodiscard]] int advance(const Goal& goal, int last_id) const;
  // Not after `advance` has left the worker asleep: it would stop again on waking.
  void resume() const;

 private:
  // These return false if the worker went to sleep instead.
  [[nodiscard]] bool run_to(std::uintptr_t address, int last_id) const;
  [[nodiscard]] bool step(int last_id) const;
  [[nodiscard]] bool await_stop(int last_id) const;

  pid_t worker_;
};

}  // namespace faults
