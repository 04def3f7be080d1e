// A task writes garbage over every shared page that it can write.

#include <bit>
#include <cstdint>
#include <iostream>
#include <ranges>

#include "settings.hpp"

namespace faults {
namespace {

enum class Garbage : std::uint8_t { zeros, ones, small_numbers, noise };
constexpr int kinds_of_garbage = 4;

// Not instrumented: the sanitizers would take minutes, and report the very races that this is meant to cause.
__attribute__((no_sanitize("address", "thread", "undefined"))) void fill(const Mapping& mapping,
                                                                         Garbage garbage,
                                                                         std::uint64_t state) {
  for (std::uintptr_t address = mapping.begin; address < mapping.end; address += sizeof state) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    std::uint64_t word = state;
    if (garbage == Garbage::zeros) word = 0;
    if (garbage == Garbage::ones) word = UINT64_MAX;
    if (garbage == Garbage::small_numbers) word = state >> 60U;
    *reinterpret_cast<volatile std::uint64_t*>(address) = word;
  }
}

// Spares only the board, which the test needs to count runs.
int scribble(int id, Garbage garbage, unsigned seed, bool then_die) {
  board().record_run(id);
  for (const Mapping& mapping : own_mappings()) {
    if (mapping.permissions != "rw-s" || mapping.begin == std::bit_cast<std::uintptr_t>(&board())) continue;
    fill(mapping, garbage, seed);
    board().started.add();
  }
  return then_die ? die(Death::null_write) : answer_for(id);
}
ISOPOOL_TASK(scribble);

int wipe_and_spin(const std::string& file) {
  for (const Mapping& mapping : own_pool_mappings()) {
    if (mapping.permissions != "rw-s" || !contains(mapping.name, file)) continue;
    board().record_run(0);
    fill(mapping, Garbage::zeros, 0);
  }
  return spin_with_signals_blocked();
}
ISOPOOL_TASK(wipe_and_spin);

class SharedGarbage : public StressTest {
 protected:
  void run(int workers, bool then_die) {
    ProcessPool pool(workers);
    const int rounds = brief_or_long(20, 500);
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      SCOPED_TRACE("round " + std::to_string(round));
      board().reset();
      scribble_amid_tasks(pool, static_cast<Garbage>(round % kinds_of_garbage), then_die);
      expect_later_tasks_to_succeed(pool);
    }
    std::cout << rounds << " scribbles among " << tasks_ << " tasks, " << crashed_ << " failed\n";
  }

 private:
  static constexpr int most_tasks = 200;

  void scribble_amid_tasks(ProcessPool& pool, Garbage garbage, bool then_die) {
    const int count = 1 + dice().below(dice().below(2) == 0 ? 3 : most_tasks);
    const int scribbler = dice().below(count);
    std::vector<IntFuture> futures;
    for (const int id : first_ids(count)) {
      futures.push_back(id == scribbler ? pool.submit(scribble, id, garbage, dice().next(), then_die)
                                        : pool.submit(answer_after, id, dice().below(100)));
    }
    for (int id = 0; const IntFuture& future : futures) {
      const std::string result = outcome(future);
      EXPECT_TRUE(result == answered(id) || is_crash(result)) << "task " << id << ": " << result;
      crashed_ += is_crash(result) ? 1 : 0;
      ++id;
    }
    tasks_ += count;
    EXPECT_GT(board().started.value(), 0) << "the task found no page to write";
  }

  static void expect_later_tasks_to_succeed(ProcessPool& pool) {
    std::vector<IntFuture> futures(20);
    for (int id = most_tasks; IntFuture & future : futures) future = pool.submit(answer_after, id++, 20);
    for (int id = most_tasks; const IntFuture& future : futures) EXPECT_EQ(outcome(future), answered(id++));
    for (const int id : first_ids(most_tasks + 20)) EXPECT_LE(board().runs(id), 1) << "task " << id;
  }

  int tasks_ = 0;
  int crashed_ = 0;
};

TEST_F(SharedGarbage, FromTheOnlyWorkerWhichThenDies) { run(1, true); }
TEST_F(SharedGarbage, FromTheOnlyWorkerWhichThenReturns) { run(1, false); }
TEST_F(SharedGarbage, FromOneOfThreeWorkersWhichThenDies) { run(3, true); }
TEST_F(SharedGarbage, FromOneOfThreeWorkersWhichThenReturns) { run(3, false); }

TEST_F(SharedGarbage, FromAnItemOfAChunkGivesNoWrongValue) {
  constexpr int items = 150;
  const auto item = [](int id, int scribbler, unsigned seed) {
    return id == scribbler ? scribble(id, static_cast<Garbage>(seed % kinds_of_garbage), seed, seed % 3 == 0)
                           : answer(id);
  };
  ProcessPool pool(2);
  for (int round = brief_or_long(20, 500); round != 0 && !HasFailure(); --round) {
    board().reset();
    auto results = pool.map(MapOptions{.chunk_size = 50}, item, std::views::iota(0, items),
                            isopool::broadcast(dice().below(items)), isopool::broadcast(dice().next()));
    for (int id = 0; const auto& result : results.outcomes()) {
      EXPECT_TRUE(result.ok() ? result.value() == answer_for(id) : is_crash(describe(result.exception())));
      EXPECT_LE(board().runs(id++), 1);
    }
  }
}

TEST_F(SharedGarbage, OverItsOwnClaimDoesNotSaveATaskFromAKill) {
  ProcessPool pool(1);
  IntFuture future = pool.submit(wipe_and_spin, std::string("calls"));
  board().started.wait_for(1);
  EXPECT_EQ(board().runs(0), 1) << "the task found no claims to write";
  EXPECT_TRUE(future.kill());
  EXPECT_EQ(outcome(future), "CancelledError");
  EXPECT_EQ(outcome(pool.submit(echo, 1)), "1");
}

TEST_F(SharedGarbage, OverItsRunWordDoesNotMakeKillMisreport) {
  ProcessPool pool(1);
  const IntFuture future = pool.submit(wipe_and_spin, std::string("results"));
  // The pool may find the damage first, and end the task by itself.
  EXPECT_TRUE(eventually([&] { return board().started.value() != 0 || future.done(); }));
  EXPECT_GE(board().runs(0), 1) << "the task found no run word to write";
  const bool killed = future.kill();
  const std::string result = outcome(future);
  EXPECT_TRUE(killed ? result == "CancelledError" : is_crash(result)) << killed << ", " << result;
}

}  // namespace
}  // namespace faults
