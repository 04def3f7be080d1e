// A worker is killed, or given more work, after instruction k of its way from waking for a task to sleeping
// again.

#include <algorithm>
#include <climits>
#include <csignal>
#include <iostream>
#include <optional>
#include <ranges>
#include <sstream>

#include "settings.hpp"
#include "stepper.hpp"

namespace faults {
namespace {

// Submits `items` tasks with the ids from 0, calls `strike`, and returns their outcomes.
struct Workload {
  int items;
  std::vector<std::string> (*run)(ProcessPool& pool, const std::function<void()>& strike);
};

std::vector<std::string> run_one_task(ProcessPool& pool, const std::function<void()>& strike) {
  const IntFuture future = pool.submit(answer, 0);
  strike();
  return {outcome(future)};
}

// The first and last items of a chunk have frames of their own, and those between go into a run.
constexpr int chunk_items = 4;

std::vector<std::string> outcomes_of(auto results, const std::function<void()>& strike) {
  strike();
  std::vector<std::string> outcomes;
  for (const auto& item : results.outcomes()) {
    outcomes.push_back(item.ok() ? (std::ostringstream() << item.value()).str() : describe(item.exception()));
  }
  return outcomes;
}

std::vector<std::string> run_chunk(ProcessPool& pool, const std::function<void()>& strike) {
  return outcomes_of(
      pool.map(MapOptions{.chunk_size = chunk_items}, answer, std::views::iota(0, chunk_items)), strike);
}

std::vector<std::string> run_timed_chunk_of_strings(ProcessPool& pool, const std::function<void()>& strike) {
  const MapOptions options{.task = {.timeout = std::chrono::hours(1)}, .chunk_size = chunk_items};
  return outcomes_of(
      pool.map(options, [](int id) { return std::to_string(answer(id)); }, first_ids(chunk_items)), strike);
}

class SingleStep : public StressTest {
 protected:
  // In a process of its own, which keeps to one CPU: a step then needs no wake-up across CPUs.
  void sweep(const std::function<int(const Goal&, ProcessPool&)>& kill_at) {
    in_host_process([&] {
      keep_cpus(1);
      ProcessPool pool(1);
      Trace trace;
      kill_at({.record = &trace}, pool);
      std::vector<Goal> goals = goals_along(trace);
      std::ranges::shuffle(goals, std::mt19937(dice().next()));
      int kills = 0;

      for (int budget = brief_or_long(100'000, INT_MAX); const Goal& goal : goals) {
        constexpr int steps_per_kill = 200;  // a new worker costs about as much
        if (budget <= 0 || HasFailure()) break;
        budget -= steps_per_kill + 2 * goal.arrivals;
        // At full speed the worker may take another way, which misses the breakpoint. Then it is stepped.
        if (kill_at(goal, pool) != goal.count) budget -= kill_at({.count = goal.count}, pool);
        ++kills;
      }
      std::cout << trace.size() << " instructions, " << kills << " kills";
      std::cout << (crashed_ != 0 ? ", " + std::to_string(crashed_) + " failed\n" : "\n");
    });
  }

  void run(const Workload& workload) {
    sweep([&](const Goal& goal, ProcessPool& pool) { return kill_in_workload(goal, pool, workload); });
  }

 private:
  int kill_in_workload(const Goal& goal, ProcessPool& pool, const Workload& workload) {
    SCOPED_TRACE("killed after instruction " + std::to_string(goal.count));
    // Shows that the pool outlived the last kill, and has the new worker resolve its symbols at full speed.
    EXPECT_EQ(workload.run(pool, [] {}).at(0), answered(0));
    std::optional<Stepper> stepper(std::in_place, pool.submit(own_pid).result());
    board().reset();

    int steps = 0;
    const std::vector<std::string> outcomes = workload.run(pool, [&] {
      steps = stepper->advance(goal, workload.items - 1);
      stepper.reset();
    });
    EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");

    int crashed = 0;
    for (int id = 0; const std::string& result : outcomes) {
      const bool lost = result == by_signal(SIGKILL);
      EXPECT_TRUE(lost || result == answered(id)) << result;
      EXPECT_TRUE(board().runs(id) == 1 || (lost && board().runs(id) == 0)) << board().runs(id) << " runs";
      crashed += lost ? 1 : 0;
      ++id;
    }
    EXPECT_LE(crashed, steps < goal.count ? 0 : 1);
    crashed_ += crashed;
    return steps;
  }

  int crashed_ = 0;
};

TEST_F(SingleStep, KillAfterAnyInstructionCostsAtMostThatTask) { run({.items = 1, .run = run_one_task}); }

TEST_F(SingleStep, KillAfterAnyInstructionOfAChunkCostsAtMostOneItem) {
  run({.items = chunk_items, .run = run_chunk});
}

TEST_F(SingleStep, KillAfterAnyInstructionOfATimedChunkCostsAtMostOneItem) {
  run({.items = chunk_items, .run = run_timed_chunk_of_strings});
}

// The state is the number of calls so far.
int answer_in_turn(std::vector<int>& calls, int id) {
  calls.push_back(id);
  return std::ssize(calls) == id + 2 ? answer(id) : -1;
}
ISOPOOL_TASK(answer_in_turn);

void emit_answers(const isopool::Emitter<int>& out) {
  for (int id = 0; id != 2; ++id) {
    out.emit(answer_for(id));
    board().record_run(id);
  }
}
ISOPOOL_TASK(emit_answers);

// Each of these kills at the goal, and returns how many instructions ran.

int kill_in_actor_call(const Goal& goal, ProcessPool& pool) {
  const auto actor = pool.make_actor<std::vector<int>>();
  actor.call(answer_in_turn, 0).result();  // resolves its symbols at full speed
  std::optional<Stepper> stepper(std::in_place,
                                 actor.call([](std::vector<int>& /*self*/) { return own_pid(); }).result());
  board().reset();
  const std::vector calls{actor.call(answer_in_turn, 0), actor.call(answer_in_turn, 1)};
  const int steps = stepper->advance(goal, 1);
  stepper.reset();

  bool is_lost = false;
  for (int id = 0; id != 2; ++id) {
    const std::string result = outcome(calls[static_cast<std::size_t>(id)]);
    const int runs = board().runs(id);
    EXPECT_TRUE(result == "ActorLost"
                    ? runs == 0
                    : !is_lost &&
                          (result == by_signal(SIGKILL) ? runs <= 1 : result == answered(id) && runs == 1))
        << result << " after instruction " << goal.count;
    is_lost = result != answered(id);
  }
  return steps;
}

int kill_in_emit(const Goal& goal, ProcessPool& pool) {
  EXPECT_EQ(std::ranges::distance(pool.stream(emit_answers)), 2);  // resolves its symbols at full speed
  std::optional<Stepper> stepper(std::in_place, pool.submit(own_pid).result());
  board().reset();
  isopool::Stream<int> stream = pool.stream(emit_answers);
  const int steps = stepper->advance(goal, 1);
  stepper.reset();

  int read = 0;
  const auto error = thrown_by([&] {
    for (const int value : stream) EXPECT_EQ(value, answer_for(read++));
  });
  EXPECT_TRUE(error ? describe(error) == by_signal(SIGKILL) : read == 2)
      << "after instruction " << goal.count;
  EXPECT_GE(read, board().runs(0) + board().runs(1)) << "after instruction " << goal.count;
  return steps;
}

TEST_F(SingleStep, KillAfterAnyInstructionOfAnActorsCallRunsNoLaterOne) { sweep(kill_in_actor_call); }

TEST_F(SingleStep, KillAfterAnyInstructionOfEmitLosesNoEmittedValue) { sweep(kill_in_emit); }

// Runs one task for `count` instructions, then submits another, unless the worker is asleep by then. Returns
// how many instructions ran.
int submit_after(int count, ProcessPool& pool) {
  const Stepper stepper(pool.submit(own_pid).result());
  board().reset();
  const IntFuture first = pool.submit(answer, 0);
  const int steps = stepper.advance({.count = count}, 0);
  if (steps < count) return steps;
  const IntFuture second = pool.submit(answer, 1);
  stepper.resume();
  const bool is_done = eventually([&] { return second.done(); });
  EXPECT_EQ(is_done ? outcome(second) : "no wake-up", answered(1)) << "submitted after instruction " << count;
  return steps;
}

// The gap between a worker's last look at the queue and its sleep is too narrow for random timing to hit
// often.
TEST_F(SingleStep, SubmitJustBeforeAWorkerSleepsLosesNoWakeUp) {
  in_host_process([&] {
    constexpr int last_instructions = 300;
    keep_cpus(1);
    ProcessPool pool(1);
    int length = INT_MAX;  // the shortest way to sleep so far
    for (int budget = brief_or_long(150'000, 4'000'000); budget > 0 && !HasFailure();) {
      // A new worker resolves its symbols at full speed first.
      EXPECT_EQ(outcome(pool.submit(answer, 0)), answered(0));
      const int count = length - dice().below(std::min(length, last_instructions));
      if (const int steps = submit_after(count, pool); steps < count) {
        length = steps;
      } else {
        budget -= steps;
      }
    }
  });
}

TEST_F(SingleStep, KillRunningJustBeforeAChunksLastItemEndsTheWorker) {
  ProcessPool pool(1);
  const pid_t worker = pool.submit(own_pid).result();
  const Stepper stepper(worker);
  const std::vector<int> ids = first_ids(2);
  const auto results = pool.map(MapOptions{.chunk_size = 2}, answer, ids);
  while (pool.stats().succeeded != 2) ASSERT_EQ(stepper.advance({.count = 1}, 1), 1);

  pool.shutdown({.wait = false, .kill_running = true});
  EXPECT_TRUE(eventually([&] { return status_field(worker, "State").starts_with('Z'); }));
  EXPECT_EQ(board().runs(1), 0);
}

}  // namespace
}  // namespace faults
