// A worker is killed, or given more work, after instruction k of its way from waking for a task to sleeping
// again.

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <iostream>
#include <optional>
#include <ranges>
#include <sstream>
#include <system_error>

#include "settings.hpp"

namespace faults {
namespace {

// Holds a sleeping worker still, moves it an instruction at a time, and kills it at the end.
class Stepper {
 public:
  explicit Stepper(pid_t worker) : worker_(worker) {
    EXPECT_TRUE(eventually([&] { return is_asleep(worker_); }));
    if (ptrace(PTRACE_SEIZE, worker_, nullptr, nullptr) != 0) {
      throw std::system_error(errno, std::generic_category(), "attaching to a worker with ptrace");
    }
    ptrace(PTRACE_INTERRUPT, worker_, nullptr, nullptr);
    waitpid(worker_, nullptr, __WALL);
  }
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  Stepper(Stepper&&) = delete;
  Stepper& operator=(Stepper&&) = delete;

  // The fork server learns of the death only once the tracer has.
  ~Stepper() {
    kill(worker_, SIGKILL);
    int status = 0;
    while (waitpid(worker_, &status, __WALL) == worker_ && WIFSTOPPED(status)) {
    }
  }

  // Returns how many instructions ran: fewer than `count` if the worker went to sleep with `last_id` behind
  // it.
  [[nodiscard]] int advance(int count, int last_id) const {
    int done = 0;
    while (done < count && step(last_id)) ++done;
    return done;
  }

  // Not after `advance` has left the worker asleep: it would stop again on waking.
  void resume() const { ptrace(PTRACE_CONT, worker_, nullptr, nullptr); }

 private:
  [[nodiscard]] bool step(int last_id) const {
    constexpr int looks_before_reading_proc = 20;
    ptrace(PTRACE_SINGLESTEP, worker_, nullptr, nullptr);
    for (int looks = 0; waitpid(worker_, nullptr, __WALL | WNOHANG) == 0; ++looks) {
      if (looks > looks_before_reading_proc && board().runs(last_id) > 0 && is_asleep(worker_)) return false;
      sched_yield();
    }
    return true;
  }

  pid_t worker_;
};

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
  void sweep(const std::function<int(int count, ProcessPool&)>& kill_after_count) {
    in_host_process([&] {
      keep_cpus(1);
      ProcessPool pool(1);
      const int length = kill_after_count(INT_MAX, pool);
      int kills = 1;
      if (is_long_run()) {
        while (kill_after_count(kills - 1, pool) == kills - 1 && !HasFailure()) ++kills;
      } else {
        constexpr int step_budget = 100'000;
        for (int steps = 0; steps < step_budget && !HasFailure(); ++kills) {
          steps += kill_after_count(dice().below(length), pool);
        }
      }
      std::cout << length << " instructions, " << kills << " kills";
      std::cout << (crashed_ != 0 ? ", " + std::to_string(crashed_) + " failed\n" : "\n");
    });
  }

  void run(const Workload& workload) {
    sweep([&](int count, ProcessPool& pool) { return kill_after(count, pool, workload); });
  }

 private:
  int kill_after(int count, ProcessPool& pool, const Workload& workload) {
    SCOPED_TRACE("killed after instruction " + std::to_string(count));
    // Shows that the pool outlived the last kill, and has the new worker resolve its symbols at full speed.
    EXPECT_EQ(workload.run(pool, [] {}).at(0), answered(0));
    std::optional<Stepper> stepper(std::in_place, pool.submit(own_pid).result());
    board().reset();

    int steps = 0;
    const std::vector<std::string> outcomes = workload.run(pool, [&] {
      steps = stepper->advance(count, workload.items - 1);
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
    EXPECT_LE(crashed, steps < count ? 0 : 1);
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

// Each of these kills after `count` instructions, and returns how many ran.

int kill_in_actor_call(int count, ProcessPool& pool) {
  const auto actor = pool.make_actor<std::vector<int>>();
  actor.call(answer_in_turn, 0).result();  // resolves its symbols at full speed
  std::optional<Stepper> stepper(std::in_place,
                                 actor.call([](std::vector<int>& /*self*/) { return own_pid(); }).result());
  board().reset();
  const std::vector calls{actor.call(answer_in_turn, 0), actor.call(answer_in_turn, 1)};
  const int steps = stepper->advance(count, 1);
  stepper.reset();

  bool is_lost = false;
  for (int id = 0; id != 2; ++id) {
    const std::string result = outcome(calls[static_cast<std::size_t>(id)]);
    const int runs = board().runs(id);
    EXPECT_TRUE(result == "ActorLost"
                    ? runs == 0
                    : !is_lost &&
                          (result == by_signal(SIGKILL) ? runs <= 1 : result == answered(id) && runs == 1))
        << result << " after instruction " << count;
    is_lost = result != answered(id);
  }
  return steps;
}

int kill_in_emit(int count, ProcessPool& pool) {
  EXPECT_EQ(std::ranges::distance(pool.stream(emit_answers)), 2);  // resolves its symbols at full speed
  std::optional<Stepper> stepper(std::in_place, pool.submit(own_pid).result());
  board().reset();
  isopool::Stream<int> stream = pool.stream(emit_answers);
  const int steps = stepper->advance(count, 1);
  stepper.reset();

  int read = 0;
  const auto error = thrown_by([&] {
    for (const int value : stream) EXPECT_EQ(value, answer_for(read++));
  });
  EXPECT_TRUE(error ? describe(error) == by_signal(SIGKILL) : read == 2) << "after instruction " << count;
  EXPECT_GE(read, board().runs(0) + board().runs(1)) << "after instruction " << count;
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
  const int steps = stepper.advance(count, 0);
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
  while (pool.stats().succeeded != 2) ASSERT_EQ(stepper.advance(1, 1), 1);

  pool.shutdown({.wait = false, .kill_running = true});
  EXPECT_TRUE(eventually([&] { return status_field(worker, "State").starts_with('Z'); }));
  EXPECT_EQ(board().runs(1), 0);
}

}  // namespace
}  // namespace faults
