// Ranks are lost for good, so each test that loses one needs a rank of its own. `loss_test.sh` launches
// these.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <isopool/mpi_pool_executor.hpp>
#include <map>
#include <random>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "mpi/own_rank.hpp"
#include "support/gate.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr auto rank_timeout = 600ms;

std::string variable(const char* name, const char* otherwise = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

/// "kill" or "stop", or else a command that takes the rank's number.
const std::string fault = variable("ISOPOOL_TEST_FAULT", "stop");
const pid_t rank_pid = ::getpid();
// A spawned server runs this again, and its rank waits for that.
const bool has_slept =
    variable("ISOPOOL_SPAWN").empty() || (std::this_thread::sleep_for(2 * rank_timeout), true);

struct Place {
  int rank;
  pid_t rank_pid;
  pid_t worker_pid;
};

Place here() { return {own_rank(), rank_pid, ::getpid()}; }

Place meet(const Gate& gate) {
  gate.pass();
  return here();
}
ISOPOOL_TASK(meet);

bool is_alive(pid_t process) {
  std::string state;
  std::ifstream("/proc/" + std::to_string(process) + "/stat") >> state >> state >> state;
  return !state.empty() && state != "Z";
}

template <class Condition>
bool soon(Condition holds) {
  for (const auto end = std::chrono::steady_clock::now() + patience; !holds();
       std::this_thread::sleep_for(2ms)) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

/// Notes each run in a file, which outlasts the rank.
int note_run(const std::string& log, int number) {
  std::ofstream(log, std::ios::app) << std::to_string(number) + '\n';
  return number;
}
ISOPOOL_TASK(note_run);

std::map<int, int> runs_in(const std::string& log) {
  std::map<int, int> runs;
  std::ifstream file(log);
  for (int number = 0; file >> number;) ++runs[number];
  return runs;
}

struct Tally {
  int next() { return ++count; }
  int count = 0;
};

class Ranks : public testing::Test {
 protected:
  void open(Timeout timeout = rank_timeout) {
    pool.emplace(PoolOptions{.max_workers = 1, .rank_timeout = timeout});
    const auto gate = Gate::create();
    for (const Future<Place>& place : occupy(gate, true)) places[place.result().rank] = place.result();
    ASSERT_GT(places.size(), 1U) << "the earlier tests have used up the ranks";
    victim = places.rbegin()->second;
  }

  /// Returns once each worker has a task that waits at the gate.
  std::vector<Future<Place>> occupy(const Gate& gate, bool opens_it, const TaskOptions& options = {}) {
    std::vector<Future<Place>> futures(static_cast<std::size_t>(pool->max_workers()));
    // Nothing is sent ahead to a rank that has been idle this long.
    std::this_thread::sleep_for(60ms);
    for (auto& future : futures) future = pool->submit(options, meet, gate);
    gate.wait_for_arrivals(pool->max_workers());
    if (!opens_it) return futures;
    gate.open();
    wait(futures);
    return futures;
  }

  void strike() const {
    if (fault == "kill" || fault == "stop") {
      ASSERT_EQ(::kill(victim.rank_pid, fault == "kill" ? SIGKILL : SIGSTOP), 0);
    } else {
      ASSERT_EQ(std::system((fault + ' ' + std::to_string(victim.rank)).c_str()), 0);  // NOLINT(cert-env33-c)
    }
  }

  static int count_ranks() {
    return MpiPoolExecutor({.max_workers = 1, .rank_timeout = rank_timeout}).max_workers();
  }

  std::optional<MpiPoolExecutor> pool;
  std::map<int, Place> places;
  Place victim{};
};

class LostRank : public Ranks {
 protected:
  void SetUp() override { open(); }

  void TearDown() override {
    if (places.size() < 2) return;
    if (pool) {
      const PoolStats stats = pool->stats();
      EXPECT_EQ(stats.submitted, stats.succeeded + stats.failed + stats.cancelled);
    }
    pool.reset();
    EXPECT_EQ(count_ranks(), std::ssize(places) - 1);
    if (fault == "stop") ::kill(victim.rank_pid, SIGCONT);
    EXPECT_TRUE(soon([&] { return !is_alive(victim.worker_pid); }));
  }

  /// Strikes at a random moment in one round of work, and then does another.
  template <class Round>
  void repeat_and_strike(Round round) {
    std::mt19937 random(std::random_device{}());
    const std::chrono::microseconds delay(std::uniform_int_distribution(0, 150'000)(random));
    SCOPED_TRACE("struck after " + std::to_string(delay.count()) + " us");
    std::atomic<bool> has_struck = false;
    const std::jthread striker([&] {
      std::this_thread::sleep_for(delay);
      strike();
      has_struck = true;
    });
    while (!has_struck) round();
    round();
  }

  /// Returns false if it was lost with the victim.
  template <class Get>
  bool survives(Get get) const {
    try {
      get();
      return true;
    } catch (const RankLost& lost) {
      EXPECT_EQ(lost.rank(), victim.rank);
      EXPECT_THAT(lost.what(), HasSubstr("rank " + std::to_string(victim.rank) + " (host "));
      return false;
    }
  }
};

TEST_F(LostRank, NoTaskRunsTwiceWithoutRetries) {
  const std::string log = scratch_path();
  std::vector<bool> has_result;
  repeat_and_strike([&] {
    std::vector<Future<int>> futures(300);
    auto number = static_cast<int>(has_result.size());
    for (auto& future : futures) future = pool->submit(note_run, log, number++);
    for (const auto& future : futures)
      has_result.push_back(survives([&] { EXPECT_EQ(future.result(), std::ssize(has_result)); }));
  });
  std::map<int, int> runs = runs_in(log);
  for (int number = 0; const bool is_done : has_result) {
    EXPECT_TRUE(runs[number] == 1 || (runs[number] == 0 && !is_done)) << number;
    ++number;
  }
  // MPI may report a death before that rank is sent another task.
  EXPECT_TRUE(fault == "kill" || std::ranges::count(has_result, false) != 0);
}

TEST_F(LostRank, RetriesCompleteAMap) {
  repeat_and_strike([&] {
    int expected = 0;
    for (const int twice :
         pool->map({.task = {.retries = 1}}, [](int n) { return 2 * n; }, std::views::iota(0, 50'000)))
      ASSERT_EQ(twice, 2 * expected++);
    EXPECT_EQ(expected, 50'000);
  });
}

TEST_F(LostRank, RetriesCompleteAReduction) {
  repeat_and_strike([&] {
    EXPECT_EQ(pool->reduce(
                  {.task = {.retries = 1}}, std::plus(), 0L, [](long n) { return n; },
                  std::views::iota(0L, 100'000L)),
              4'999'950'000);
  });
}

TEST_F(LostRank, RetriesCompleteLargeTransfers) {
  const std::string text(std::size_t{10} << 20, 'x');
  repeat_and_strike([&] {
    std::vector<Future<std::string>> futures(places.size());
    for (auto& future : futures)
      future = pool->submit({.retries = 1}, [](std::string given) { return given; }, text);
    for (const auto& future : futures) EXPECT_TRUE(future.result() == text);
  });
}

TEST_F(LostRank, OnlyItsOwnActorIsLost) {
  std::map<int, Actor<Tally>> actors;
  while (actors.size() != places.size()) {
    const auto actor = pool->make_actor<Tally>();
    ASSERT_TRUE(actors.emplace(actor.run([](Tally& /*unused*/) { return own_rank(); }), actor).second);
  }
  int calls = 0;
  repeat_and_strike([&] {
    ++calls;
    for (const auto& [rank, actor] : actors) {
      try {
        if (survives([&, &own = actor] { EXPECT_EQ(own.template run<&Tally::next>(), calls); })) continue;
      } catch (const ActorLost&) {
        EXPECT_EQ(rank, victim.rank);
      }
      EXPECT_FALSE(actor.alive());
    }
  });
  for (const auto& [rank, actor] : actors) EXPECT_EQ(actor.alive(), rank != victim.rank);
  EXPECT_THAT([&] { actors[victim.rank].run<&Tally::next>(); },
              ThrowsMessage<ActorLost>(HasSubstr("was given up")));
  EXPECT_EQ(pool->make_actor<Tally>().run<&Tally::next>(), 1);
}

TEST_F(LostRank, ItsStreamEndsAfterTheValuesThatCame) {
  const auto count_up = [](const Emitter<int>& out) {
    for (int value = 0; out.emit(value);) ++value;
  };
  std::vector<Stream<int>> streams;
  std::this_thread::sleep_for(60ms);  // as in occupy()
  while (streams.size() != places.size()) streams.push_back(pool->stream({.buffer_size = 8}, count_up));
  int expected = 0;
  repeat_and_strike([&] {
    std::erase_if(streams, [&](Stream<int>& stream) {
      return !survives([&] {
        for (int i = 0; i != 20; ++i) EXPECT_EQ(stream.next().result(), expected + i);
      });
    });
    expected += 20;
  });
  EXPECT_EQ(streams.size(), places.size() - 1);
  streams.clear();
  pool->shutdown();
}

TEST_F(LostRank, ACrashAndALossDrawOnTheSameRetries) {
  // Only the victim is left free.
  const auto arrivals = Counter::create();
  const auto gate = Gate::create();
  std::this_thread::sleep_for(60ms);
  for (std::size_t i = 0; i != places.size(); ++i) {
    const auto block = [](const Counter& arrived, const Gate& end, int free_rank, int count) {
      arrived.increment();
      own_rank() == free_rank ? arrived.wait_for(count) : end.pass();
    };
    pool->submit(block, arrivals, gate, victim.rank, pool->max_workers());
  }
  ASSERT_TRUE(soon([&] { return pool->stats().succeeded == places.size() + 1; }));

  const auto runs = Counter::create();
  const auto crash_then_wait = [](const Counter& counted) {
    if (counted.increment() == 1) std::_Exit(1);
    counted.wait_for(3);
  };
  const Future<void> future = pool->submit({.retries = 1, .report = true}, crash_then_wait, runs);
  runs.wait_for(2);
  strike();
  EXPECT_FALSE(survives([&] { future.result(); }));
  EXPECT_EQ(future.report().attempts, 2);
  EXPECT_EQ(pool->stats().retries, 1U);
  gate.open();
  pool->shutdown();
  EXPECT_EQ(runs.value(), 2);
}

TEST_F(LostRank, KillAndTheDestructorReturn) {
  const std::vector<Future<Place>> futures = occupy(Gate::create(), false, {.retries = 1});
  strike();
  for (const auto& future : futures) future.kill();
  pool.reset();
  for (const auto& future : futures) EXPECT_TRUE(future.cancelled());
}

TEST_F(LostRank, StartsNothingWhenItComesBack) {
  if (fault != "stop") return strike();  // only a frozen rank comes back
  const std::string log = scratch_path();
  std::this_thread::sleep_for(60ms);  // as in occupy()
  strike();
  std::this_thread::sleep_for(60ms);
  std::vector<Future<int>> futures(places.size());
  for (int number = 0; auto& future : futures) future = pool->submit(note_run, log, number++);
  const auto results = std::ranges::count_if(
      futures, [&](const Future<int>& future) { return survives([&] { future.result(); }); });
  pool.reset();
  ::kill(victim.rank_pid, SIGCONT);
  EXPECT_TRUE(soon([&] { return !is_alive(victim.worker_pid); }));
  EXPECT_EQ(std::ssize(runs_in(log)), results);
}

TEST_F(LostRank, ANewPoolOpensWithoutIt) {
  strike();
  MpiPoolExecutor later({.max_workers = 1, .rank_timeout = rank_timeout});
  for (std::size_t i = 0; i != places.size(); ++i)
    EXPECT_NE(later.submit([] { return own_rank(); }).result(), victim.rank);
}

class KeptRank : public Ranks {
 protected:
  void TearDown() override {
    if (victim.rank_pid != 0) ::kill(victim.rank_pid, SIGCONT);
    // Every worker is free again, so what the rank said late has been read.
    occupy(Gate::create(), true);
    pool.reset();
    EXPECT_EQ(count_ranks(), std::ssize(places));
  }
};

TEST_F(KeptRank, DeadlineHoldsWhileARankIsFrozen) {
  open(Timeout());
  const auto futures = occupy(Gate::create(), false, {.deadline = std::chrono::steady_clock::now() + 1s});
  ::kill(victim.rank_pid, SIGSTOP);
  int unanswered = 0;
  for (const auto& future : futures) {
    try {
      future.result();
      ADD_FAILURE() << "it has passed a gate that is shut";
    } catch (const TaskTimeout& timeout) {
      unanswered += std::string(timeout.what()).ends_with("does not answer") ? 1 : 0;
    }
  }
  EXPECT_GE(unanswered, 1);
}

TEST_F(KeptRank, MapAndLoopTimeoutsHoldWhileARankIsFrozen) {
  const auto same = [](int n) { return n; };
  const auto numbers = std::views::iota(0, 1000);
  open(Timeout());
  ::kill(victim.rank_pid, SIGSTOP);
  const auto read_all = [&] {
    for (const int number : pool->map({.timeout = 100ms}, same, numbers)) EXPECT_GE(number, 0);
  };
  EXPECT_THROW(read_all(), TimeoutError);
  ::kill(victim.rank_pid, SIGCONT);
  occupy(Gate::create(), true);
  ::kill(victim.rank_pid, SIGSTOP);
  EXPECT_THROW(static_cast<void>(pool->reduce({.timeout = 100ms}, std::plus(), 0, same, numbers)),
               TimeoutError);
}

TEST_F(KeptRank, TimeoutOfAPipelineHoldsWhileARankIsFrozen) {
  const auto same = [](int n) { return n; };
  open(Timeout());
  ::kill(victim.rank_pid, SIGSTOP);
  const auto read_all = [&] {
    auto first = pool->map(same, std::views::iota(0, 1000));
    for (const int number : pool->map({.timeout = 100ms}, same, pool->map(same, std::move(first))))
      EXPECT_GE(number, 0);
  };
  EXPECT_THROW(read_all(), TimeoutError);
}

TEST_F(KeptRank, LongTasksAndSlowStartsAreNoSilence) {
  open();
  const auto busy = [] {
    for (const auto end = std::chrono::steady_clock::now() + 2 * rank_timeout;
         std::chrono::steady_clock::now() < end;) {
    }
  };
  for (std::size_t i = 0; i != places.size(); ++i) pool->submit(busy);
  MpiPoolExecutor slow({.max_workers = 1,
                        .initializer = [] { std::this_thread::sleep_for(rank_timeout * 3 / 2); },
                        .start_method = StartMethod::spawn});
  EXPECT_TRUE(slow.submit([] { return has_slept; }).result());
  EXPECT_EQ(pool->stats().failed, 0U);
}

TEST_F(KeptRank, LargeTransferIsNoSilence) {
  open();
  const auto actor_of_rank_0 = pool->make_actor<Tally>();
  const auto remote = pool->make_actor<Tally>();
  const SharedArray<const char> bytes(SharedArray<char>(std::size_t{400} << 20));
  const auto echo = [](Tally& /*unused*/, const SharedArray<const char>& given) {
    return std::pair(own_rank(), given);
  };
  const auto [rank, copy] = remote.call(echo, bytes).take();
  EXPECT_NE(rank, 0);
  EXPECT_EQ(copy.size(), bytes.size());
}

TEST_F(KeptRank, PauseOfRank0LosesNone) {
  open();
  const auto pause = [](pid_t rank_0) {
    ::kill(rank_0, SIGSTOP);
    std::this_thread::sleep_for(2 * rank_timeout);
    return ::kill(rank_0, SIGCONT);
  };
  EXPECT_EQ(pool->submit(pause, rank_pid).result(), 0);
}

}  // namespace
}  // namespace isopool::test
