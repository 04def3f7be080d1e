// Calls that race with each other, and with workers and waiters on their way to sleep.

#include <array>
#include <atomic>
#include <cstdint>
#include <iostream>
#include <memory>
#include <optional>
#include <ranges>
#include <thread>

#include "settings.hpp"

namespace faults {
namespace {

constexpr int submitter_count = 4;
constexpr int calls_a_submitter = 300;

void spin_micros(int microseconds) { spin_for(std::chrono::microseconds(microseconds)); }
ISOPOOL_TASK(spin_micros);

// One submitted task, and what its future told the submitter.
struct Call {
  IntFuture future;
  bool cancelled = false;
  bool killed = false;
  bool has_deadline = false;
  std::atomic<int> callbacks = 0;
};

void meddle(Call& call, Dice& dice) {
  const int choice = dice.below(40);
  if (choice < 8) {
    call.cancelled = call.future.cancel();
  } else if (choice < 10) {
    call.cancelled = call.future.request_stop();
  } else if (choice < 12) {
    call.killed = call.future.kill();
  } else if (choice < 16) {
    static_cast<void>(outcome(call.future));
  }
}

template <class Pool>
void submit_and_meddle(Pool& pool, std::vector<Call>& calls, int first_id, Dice dice) {
  for (int id = first_id; id < first_id + calls_a_submitter; ++id) {
    Call& call = calls.at(static_cast<std::size_t>(id));
    TaskOptions options;
    if (dice.below(4) == 0) options.priority = dice.below(5) - 2;
    call.has_deadline = dice.below(10) == 0;
    if (call.has_deadline)
      options.deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(dice.below(2000));
    if (dice.below(100) == 0) pool.resize(1 + dice.below(4));
    const auto refusal =
        thrown_by([&] { call.future = pool.submit(options, answer_after, id, dice.below(30)); });
    board().started.add();
    if (refusal) {
      EXPECT_EQ(describe(refusal), "ShutdownError");
      return;
    }
    call.future.add_done_callback([&call](const IntFuture&) { ++call.callbacks; });
    spin_for(std::chrono::microseconds(dice.below(20)));
    meddle(call, dice);
  }
}

void expect_consistent(const Call& call, int id, const isopool::ShutdownOptions& shutdown) {
  SCOPED_TRACE("task " + std::to_string(id));
  const int runs = board().runs(id);
  if (!call.future.valid()) {
    EXPECT_EQ(runs, 0);
    return;
  }
  ASSERT_TRUE(call.future.done());
  EXPECT_EQ(call.callbacks, 1);
  if (call.future.cancelled()) {
    EXPECT_TRUE(call.cancelled || call.killed || shutdown.cancel_futures || shutdown.kill_running);
    // cancel() is also true of a future that the shutdown has just killed.
    EXPECT_LE(runs, call.killed || shutdown.kill_running ? 1 : 0);
  } else if (call.has_deadline && outcome(call.future) == "TaskTimeout") {
    EXPECT_FALSE(call.cancelled || call.killed);
    EXPECT_LE(runs, contains(message_of(call.future.exception()), "not started") ? 0 : 1);
  } else {
    EXPECT_FALSE(call.cancelled || call.killed);
    EXPECT_EQ(outcome(call.future), answered(id));
    EXPECT_EQ(runs, 1);
  }
}

template <class Pool>
class Races : public StressTest {};
TYPED_TEST_SUITE(Races, BothPools, );

TYPED_TEST(Races, CancelKillAndShutdownAgainstSubmitsFromManyThreads) {
  Dice& dice = this->dice();
  const int rounds = brief_or_long(30, 600);
  std::uint64_t tasks = 0;
  for (int round = 0; round < rounds && !this->HasFailure(); ++round) {
    board().reset();
    std::vector<Call> calls(std::size_t{submitter_count} * calls_a_submitter);
    PoolOptions options{.max_workers = 1 + dice.below(3)};
    if (dice.below(3) == 0) options.max_pending = 1 + dice.below(8);
    if (dice.below(3) == 0) options.max_tasks_per_worker = 10 + dice.below(50);
    if (dice.below(3) == 0) options.idle_timeout = std::chrono::microseconds(dice.below(300));
    std::uint64_t reports = 0;
    if (dice.below(3) == 0) options.on_task_done = [&](const isopool::TaskReport&) { ++reports; };
    const isopool::ShutdownOptions shutdown{
        .wait = dice.below(2) == 0, .cancel_futures = dice.below(3) == 0, .kill_running = dice.below(3) == 0};

    TypeParam pool(options);
    std::vector<std::jthread> submitters;
    for (const int index : first_ids(submitter_count)) {
      submitters.emplace_back(submit_and_meddle<TypeParam>, std::ref(pool), std::ref(calls),
                              index * calls_a_submitter, Dice(dice.next()));
    }
    board().started.wait_for(dice.below(submitter_count * calls_a_submitter));
    dice.below(2) == 0 ? pool.shutdown(shutdown) : pool.request_shutdown(shutdown);
    submitters.clear();
    pool.shutdown();

    for (int id = 0; const Call& call : calls) expect_consistent(call, id++, shutdown);
    const isopool::PoolStats stats = pool.stats();
    EXPECT_EQ(stats.submitted, stats.succeeded + stats.cancelled + stats.timeouts);
    EXPECT_EQ(reports, options.on_task_done ? stats.submitted : 0);
    EXPECT_EQ(stats.pending + stats.running, 0U);
    tasks += stats.submitted;
  }
  std::cout << rounds << " shutdowns among " << tasks << " tasks\n";
}

// A worker gives back a call that it takes too late, and goes on to the next before the parent has heard.
TYPED_TEST(Races, InterruptingATaskAtItsDeadlineTellsHowItEnds) {
  Dice& dice = this->dice();
  TypeParam pool(1);
  for (int round = 0; round < brief_or_long(3000, 60'000); ++round) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(dice.below(40));
    const std::array futures{pool.submit(spin_micros, dice.below(40)),
                             pool.submit({.deadline = deadline}, spin_micros, 0),
                             pool.submit(spin_micros, 0)};
    spin_for(std::chrono::microseconds(dice.below(80)));
    const int how = dice.below(3);
    const auto& late = futures[1];
    const bool answer = how == 0 ? late.cancel() : how == 1 ? late.request_stop() : late.kill();
    isopool::wait(futures);
    ASSERT_EQ(late.cancelled(), answer) << "round " << round << ", interruption " << how;
  }
}

TYPED_TEST(Races, AnItemThatIsReadWhileItsMapIsKilledNeverStarts) {
  TypeParam pool(1);
  for (int round = 0; round < brief_or_long(1000, 20'000); ++round) {
    std::optional<isopool::MapResults<int>> results;
    const auto kill_at_second = [&](int id) {
      if (id == 1) results->kill();
      return id;
    };
    results.emplace(pool.map(MapOptions{.buffer_size = 1}, answer_after,
                             std::views::iota(0, 2) | std::views::transform(kill_at_second),
                             std::array{0, 0}));
    ASSERT_EQ(describe(thrown_by([&] { results->wait(); })), "CancelledError");
    ASSERT_EQ(board().runs(1), 0) << "round " << round;
  }
}

// Each thread's waits can all end, some only with help. A true deadlock first makes every wait look for a
// stall many times a second, and this goes on while spare workers are needed.
template <class Pool>
void wait_in_every_way(Pool& pool, Dice dice) {
  const auto emit_all = [](const isopool::Emitter<int>& out, int gap) {
    for (int n = 0; n != 6 && out.emit(n); ++n) std::this_thread::sleep_for(std::chrono::milliseconds(gap));
  };
  const auto pause = [](int milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  };
  std::vector<isopool::Stream<int>> streams;
  for (int count = 1 + dice.below(3); count != 0; --count)
    streams.push_back(pool.stream({.buffer_size = 1}, emit_all, dice.below(2) * dice.below(15)));
  for (int n = 0; n != 6; ++n) {
    for (isopool::Stream<int>& stream : streams)
      ASSERT_EQ(dice.below(2) == 0 ? *stream.begin() : stream.next().result(), n);
    isopool::Promise<int> promise;
    const auto nested = [&pool, n] {
      return pool.submit(echo, n).then([](int value) { return value; }).result();
    };
    std::jthread setter;
    if (const int delay = dice.below(25); dice.below(2) == 0) {
      setter = std::jthread([&, delay] { pause(delay), promise.set_result(n); });
    } else {
      pool.submit(pause, delay).then(nested).then([&](int value) { promise.set_result(value); });
    }
    ASSERT_EQ(promise.future().result(), n);
  }
}

TYPED_TEST(Races, NoDeadlockIsFalseAmongStreamsNestedWaitsAndSpareWorkers) {
  for (int round = 0; round < brief_or_long(4, 200) && !this->HasFailure(); ++round) {
    EXPECT_THROW(isopool::Promise<void>().future().result(), isopool::Deadlock);
    TypeParam pool(1 + this->dice().below(2));
    std::vector<std::jthread> threads;
    for (int count = 1 + this->dice().below(3); count != 0; --count) {
      threads.emplace_back(
          [&, dice = Dice(this->dice().next())] { EXPECT_NO_THROW(wait_in_every_way(pool, dice)); });
    }
  }
}

TYPED_TEST(Races, TakeAndCancelAgainstTasksThatWaitForTheValue) {
  Dice& dice = this->dice();
  TypeParam pool(2);
  const auto make = [](int id, int size) { return bytes_for(id, static_cast<std::size_t>(size)); };
  const auto check = [](const std::string& bytes, int id) {
    return bytes == bytes_for(id, bytes.size()) ? std::ssize(bytes) : -1;
  };
  for (int round = 0; round < brief_or_long(300, 20'000); ++round) {
    const int size = 1 << dice.below(17);
    const auto input = pool.submit(make, round, size);
    std::vector<isopool::Future<std::ptrdiff_t>> readers(4);
    for (auto& reader : readers) reader = pool.submit(check, isopool::after(input), round);
    const bool is_cancelled = readers[0].cancel();
    ASSERT_EQ(input.take(), make(round, size));
    for (const auto& reader : readers | std::views::drop(is_cancelled ? 1 : 0))
      ASSERT_EQ(reader.result(), size);
  }
}

TEST(DerivedFutures, CancelIsTrueOfOneThatItsSourceIsCancelling) {
  for (int round = 0; round < brief_or_long(1000, 20'000); ++round) {
    isopool::Promise<int> promise;
    const IntFuture source = promise.future();
    const IntFuture next = source.then([](int value) { return value; });
    const auto all = isopool::when_all(std::vector{source});
    const std::jthread canceller([&] { source.cancel(); });
    while (!next.done() || !all.done()) ASSERT_FALSE(next.running() || all.running());
    ASSERT_TRUE(next.cancel() && all.cancel());
  }
}

// Idle threads spin for about 200 microseconds before they sleep. A lost wake-up shows as a hang, so no wait
// here has a timeout that would hide it.
int around_the_spin_time(Dice& dice) { return dice.below(3) == 0 ? dice.below(500) : 180 + dice.below(50); }

template <class Pool>
void submit_with_gaps(Pool& pool, int first_id, int count, Dice dice) {
  for (int id = first_id; id < first_id + count; ++id) {
    if (dice.below(4) != 0) spin_for(std::chrono::microseconds(around_the_spin_time(dice)));
    const IntFuture future =
        pool.submit(answer_after, id, dice.below(2) == 0 ? 0 : around_the_spin_time(dice));
    if (dice.below(2) == 0) {
      const auto called = std::make_shared<SharedCounter>();
      future.add_done_callback([called](const IntFuture&) { called->add(); });
      called->wait_for(1);
    }
    ASSERT_EQ(future.result(), answer_for(id));
    ASSERT_EQ(board().runs(id), 1);
  }
}

TYPED_TEST(Races, IdleGapsAroundTheSpinTimeLoseNoWakeUp) {
  const int count = brief_or_long(600, 8000);
  int tasks = 0;
  for (const auto& [workers, thread_count] : {std::pair{1, 1}, {2, 1}, {2, 2}}) {
    board().reset();
    TypeParam pool(workers);
    std::vector<std::jthread> threads;
    for (const int index : first_ids(thread_count)) {
      threads.emplace_back(submit_with_gaps<TypeParam>, std::ref(pool), index * count, count,
                           Dice(this->dice().next()));
      tasks += count;
    }
  }
  std::cout << tasks << " round trips\n";
}

}  // namespace
}  // namespace faults
