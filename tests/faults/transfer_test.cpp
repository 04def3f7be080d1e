// A value that misbehaves while it crosses fails only the future that it belongs to.

#include <csignal>
#include <cstdint>
#include <stdexcept>

#include "kit/fault_test.hpp"

namespace faults {
namespace {

enum class Stage : std::uint8_t { never, saving, loading };
enum class Trouble : std::uint8_t { throws, throws_an_int, exits, crashes };

struct Trap {
  Stage stage = Stage::never;
  Trouble trouble = Trouble::throws;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & stage & trouble;
    if (stage == (Archive::is_saving::value ? Stage::saving : Stage::loading)) spring();
  }

  void spring() const {
    if (trouble == Trouble::throws) throw std::runtime_error("the trap sprang");
    if (trouble == Trouble::throws_an_int) throw 42;
    die(trouble == Trouble::exits ? Death::exit_3 : Death::null_write);
  }
};

int take_trap(const Trap& trap) { return static_cast<int>(trap.stage); }
ISOPOOL_TASK(take_trap);

Trap make_trap(Stage stage, Trouble trouble) { return {.stage = stage, .trouble = trouble}; }
ISOPOOL_TASK(make_trap);

// Its load() blocks in the parent until the test releases it.
struct SlowToLoad {
  int value = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & value;
    if (Archive::is_loading::value) hold();
  }
};

class Transfer : public FaultTest {
 protected:
  std::exception_ptr error_of_argument(Stage stage, Trouble trouble) {
    return error_between_bystanders([&] { return pool_.submit(take_trap, make_trap(stage, trouble)); });
  }

  std::exception_ptr error_of_result(Stage stage, Trouble trouble) {
    return error_between_bystanders([&] { return pool_.submit(make_trap, stage, trouble); });
  }

  void TearDown() override {
    pool_.shutdown();
    FaultTest::TearDown();
  }

 private:
  std::exception_ptr error_between_bystanders(const auto& submit) {
    const IntFuture before = pool_.submit(take_trap, Trap{});
    const auto victim = submit();
    const IntFuture after = pool_.submit(take_trap, Trap{});
    EXPECT_EQ(outcome(before), "0");
    EXPECT_EQ(outcome(after), "0");
    return victim.exception();
  }

  ProcessPool pool_{1};
};

TEST_F(Transfer, ThrowAtAnyStageIsASerializationErrorWithTheCause) {
  for (const Stage stage : {Stage::saving, Stage::loading}) {
    for (const auto& error :
         {error_of_argument(stage, Trouble::throws), error_of_result(stage, Trouble::throws)}) {
      EXPECT_EQ(describe(error), "SerializationError");
      EXPECT_TRUE(contains(message_of(error), "the trap sprang"));
    }
  }
}

TEST_F(Transfer, ThrowOfANonExceptionAtAnyStageIsASerializationError) {
  for (const Stage stage : {Stage::saving, Stage::loading}) {
    EXPECT_EQ(describe(error_of_argument(stage, Trouble::throws_an_int)), "SerializationError");
    EXPECT_EQ(describe(error_of_result(stage, Trouble::throws_an_int)), "SerializationError");
  }
}

TEST_F(Transfer, DeathWhileAnArgumentIsLoadedFailsThatFuture) {
  EXPECT_EQ(describe(error_of_argument(Stage::loading, Trouble::exits)), "exit 3");
  EXPECT_EQ(describe(error_of_argument(Stage::loading, Trouble::crashes)), by_signal(SIGSEGV));
}

TEST_F(Transfer, DeathWhileAResultIsSavedFailsThatFuture) {
  EXPECT_EQ(describe(error_of_result(Stage::saving, Trouble::exits)), "exit 3");
  EXPECT_EQ(describe(error_of_result(Stage::saving, Trouble::crashes)), by_signal(SIGSEGV));
}

using ChunkTransfer = FaultTest;

TEST_F(ChunkTransfer, BadArgumentCostsOneItem) {
  const std::vector<Trap> traps{
      {}, make_trap(Stage::saving, Trouble::throws),   {}, make_trap(Stage::loading, Trouble::throws),
      {}, make_trap(Stage::loading, Trouble::crashes), {}};
  ProcessPool pool(1);
  std::string errors;
  for (const auto& item : pool.map(MapOptions{.chunk_size = traps.size()}, take_trap, traps).outcomes()) {
    errors += item.ok() ? "ok, " : describe(item.exception()) + ", ";
  }
  EXPECT_EQ(errors, "ok, SerializationError, ok, SerializationError, ok, " + by_signal(SIGSEGV) + ", ok, ");
}

using SlowTransfer = FaultTest;

TEST_F(SlowTransfer, BlockedLoadOfAResultDelaysNoTimeout) {
  ProcessPool pool(2);
  const auto slow = pool.submit([] { return SlowToLoad{.value = 7}; });
  board().started.wait_for(1);
  EXPECT_EQ(outcome(pool.submit(TaskOptions{.timeout = 50ms}, spin_with_signals_blocked)), "TaskTimeout");
  board().released.add();
  EXPECT_EQ(slow.result().value, 7);
}

using HugeTransfer = FaultTest;

// Needs about 20 GiB of memory. Run it with --gtest_also_run_disabled_tests.
TEST_F(HugeTransfer, DISABLED_ArgumentAndResultOver4GiBArriveIntact) {
  constexpr std::size_t size = (4096 * mebibyte) + 12345;
  ProcessPool pool(1);
  auto future = pool.submit(echo_bytes, 1, bytes_for(1, size), false);
  const std::string result = future.take();
  pool.shutdown();
  EXPECT_TRUE(result == bytes_for(1, size));
}

}  // namespace
}  // namespace faults
