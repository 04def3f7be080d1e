// Workers are killed at random moments under load.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <iostream>
#include <list>
#include <ranges>
#include <thread>

#include "settings.hpp"

namespace faults {
namespace {

constexpr int worker_count = 3;

#ifdef ISOPOOL_TEST_SANITIZED
constexpr int tiny_tasks_in_brief = 100'000;
#else
constexpr int tiny_tasks_in_brief = 1'000'000;
#endif

struct Tally {
  int tasks = 0;
  int kills = 0;
  int crashed = 0;
  int wrong = 0;  // a wrong value, a value without a run, or any error but the crash
  int repeated_runs = 0;

  void record(int id, bool right, const std::exception_ptr& error) {
    const int runs = board().runs(id);
    ++tasks;
    repeated_runs += std::max(runs - 1, 0);
    if (error && describe(error) == by_signal(SIGKILL)) {
      ++crashed;
    } else if (!right || runs == 0) {
      ADD_FAILURE() << "task " << id << " ran " << runs << " times: " << message_of(error);
      ++wrong;
    }
  }
};

// Submits one round of tasks and records their outcomes.
using Load = void (*)(ProcessPool&, const TaskOptions&, Dice&, Tally&);

constexpr int tiny_tasks_a_round = 20'000;

void submit_tiny_tasks(ProcessPool& pool, const TaskOptions& options, Dice& /*dice*/, Tally& tally) {
  std::vector<IntFuture> futures(tiny_tasks_a_round);
  for (int id = 0; IntFuture & future : futures) future = pool.submit(options, answer, id++);
  for (int id = 0; const IntFuture& future : futures) {
    const std::exception_ptr error = future.exception();
    tally.record(id, !error && future.result() == answer_for(id), error);
    ++id;
  }
}

void map_tiny_items(ProcessPool& pool, const TaskOptions& options, Dice& dice, Tally& tally) {
  MapOptions map_options{.task = options};
  if (dice.below(2) == 0) map_options.chunk_size = 1 + dice.below(500);
  const std::vector<int> ids = first_ids(tiny_tasks_a_round);
  int id = 0;
  for (const auto& item : pool.map(map_options, answer, ids).outcomes()) {
    tally.record(id, item.ok() && item.value() == answer_for(id), item.exception());
    ++id;
  }
  EXPECT_EQ(id, tiny_tasks_a_round);
}

// A retry runs a whole group again, so the runs of items are not counted. The sum shows any that counts
// twice.
void sum_tiny_items(ProcessPool& pool, const TaskOptions& options, Dice& dice, Tally& tally) {
  const MapOptions loop_options{.task = options, .chunk_size = 1 + dice.below(3000)};
  const std::exception_ptr error = thrown_by([&] {
    const auto ids = std::views::iota(0L, long{tiny_tasks_a_round});
    EXPECT_EQ(pool.reduce(loop_options, std::plus(), 0L, std::identity(), ids),
              tiny_tasks_a_round * (tiny_tasks_a_round - 1L) / 2);
  });
  EXPECT_TRUE(!error || describe(error) == by_signal(SIGKILL)) << message_of(error);
  EXPECT_EQ(pool.stats().pending + pool.stats().running, 0U);
  tally.tasks += tiny_tasks_a_round;
  tally.crashed += error ? 1 : 0;
}

// Every task has a priority, half have a deadline that many miss, and the pool keeps changing size.
void submit_as_a_service(ProcessPool& pool, const TaskOptions& options, Dice& dice, Tally& tally) {
  std::vector<IntFuture> futures(tiny_tasks_a_round / 10);
  for (int id = 0; IntFuture & future : futures) {
    TaskOptions own = options;
    own.priority = dice.below(4) - 1;
    own.report = true;
    own.capture_output = dice.below(4) == 0;
    if (id % 2 == 0)
      own.deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(dice.below(20'000));
    if (dice.below(200) == 0) pool.resize(1 + dice.below(worker_count + 1));
    future = pool.submit(own, answer_after, id++, dice.below(20));
  }
  pool.resize(worker_count);
  for (int id = 0; id != std::ssize(futures); ++id) {
    const IntFuture& future = futures[static_cast<std::size_t>(id)];
    const isopool::TaskReport& report = future.report();
    EXPECT_LE(board().runs(id), report.attempts) << id;
    if (id % 2 == 0 && describe(report.error) == "TaskTimeout") continue;
    tally.record(id, !report.error && future.result() == answer_for(id), report.error);
  }
}

// The calls before the kill have their values, at most one is the crash, and none after it runs.
void call_an_actor(ProcessPool& pool, const TaskOptions& /*options*/, Dice& /*dice*/, Tally& tally) {
  const auto in_turn = [](std::vector<int>& seen, int id) {
    seen.push_back(id);
    return std::ssize(seen) == id + 1 ? answer(id) : -1;
  };
  const auto actor = pool.make_actor<std::vector<int>>();
  std::vector<IntFuture> futures(tiny_tasks_a_round / 10);
  for (int id = 0; IntFuture & future : futures) future = actor.call(in_turn, id++);
  bool is_lost = false;
  for (int id = 0; const IntFuture& future : futures) {
    const std::exception_ptr error = future.exception();
    if (error && describe(error) == "ActorLost") {
      EXPECT_EQ(board().runs(id), 0);
    } else {
      tally.record(id, !is_lost && !error && future.result() == answer_for(id), is_lost ? nullptr : error);
    }
    is_lost = error != nullptr;
    ++id;
  }
}

void read_a_stream(ProcessPool& pool, const TaskOptions& /*options*/, Dice& dice, Tally& tally) {
  const auto emit_all = [](const isopool::Emitter<int>& out) {
    for (int id = 0; id != tiny_tasks_a_round && out.emit(answer_for(id)); ++id) board().record_run(id);
  };
  int read = 0;
  const auto error = thrown_by([&] {
    for (const int value : pool.stream({.buffer_size = 1 + dice.below(2000)}, emit_all))
      ASSERT_EQ(value, answer_for(read++));
  });
  EXPECT_TRUE(error ? describe(error) == by_signal(SIGKILL) : read == tiny_tasks_a_round)
      << message_of(error);
  EXPECT_EQ(board().runs(read), 0) << "a value whose emit returned is missing";
  tally.tasks += read;
  tally.crashed += error ? 1 : 0;
}

// The streams outnumber the workers, and their reader waits for a task between their values.
void merge_streams(ProcessPool& pool, const TaskOptions& /*options*/, Dice& dice, Tally& tally) {
  constexpr int length = 20;
  const auto emit_all = [](const isopool::Emitter<int>& out) {
    for (int id = 0; id != length && out.emit(answer_for(id));) ++id;
  };
  std::list<isopool::Stream<int>> streams;
  for (int count = worker_count + dice.below(4); count != 0; --count)
    streams.push_back(pool.stream({.buffer_size = 1 + dice.below(4)}, emit_all));
  for (int id = 0; id != length; ++id) {
    streams.remove_if([&](isopool::Stream<int>& stream) {
      const auto next = stream.next();
      const std::exception_ptr error = next.exception();
      EXPECT_TRUE(error ? describe(error) == by_signal(SIGKILL) : next.result() == answer_for(id))
          << message_of(error);
      tally.crashed += error ? 1 : 0;
      return error != nullptr;
    });
    const IntFuture task = pool.submit(answer, id);
    tally.record(id, !task.exception() && task.result() == answer_for(id), task.exception());
  }
}

// A worker dies before, during or after its calls. Each task posts 0, waits for 1, and posts 2 with a text of
// any size. An attempt's calls arrive in order with none missing, and never after the future is done.
void call_the_host(ProcessPool& pool, const TaskOptions& options, Dice& dice, Tally& tally) {
  using Step = isopool::HostFunction<std::string(int id, int step, const std::string& text)>;
  constexpr int count = 100;
  const auto task = [](const Step& host, int id, std::size_t size) {
    host.post(id, 0, "");
    const std::string echoed = host(id, 1, std::string(size, static_cast<char>(id)));
    host.post(id, 2, echoed);
    return answer(id);
  };
  std::vector<std::size_t> sizes(count);
  for (std::size_t& size : sizes) size = static_cast<std::size_t>(dice.below(1 << dice.below(19)));
  constexpr int closed = -1;
  std::vector<int> steps(count);  // unguarded, since a future orders its task's calls before its reader
  const Step host([&](int id, int step, const std::string& text) {
    const auto index = static_cast<std::size_t>(id);
    const bool is_retry = step == 0 && options.retries != 0 && steps[index] != closed;
    EXPECT_TRUE(step == steps[index] || is_retry) << "task " << id << ", step " << step;
    EXPECT_TRUE(step == 0 || text == std::string(sizes[index], static_cast<char>(id)));
    steps[index] = step + 1;
    return text;
  });
  const MapOptions map_options{.task = options, .chunk_size = 1 + dice.below(20)};
  for (const auto& item :
       pool.map(map_options, task, isopool::broadcast(host), first_ids(count), sizes).outcomes()) {
    const int id = static_cast<int>(item.index());
    const int seen = std::exchange(steps[item.index()], closed);
    EXPECT_TRUE(seen == 3 || board().runs(id) == 0) << "a call that was posted is missing";
    tally.record(id, item.ok() && item.value() == answer_for(id), item.exception());
  }
}

// Sizes of every magnitude up to 1 MiB: inline, out of line, and larger than a result ring.
void submit_payloads(ProcessPool& pool, const TaskOptions& options, Dice& dice, Tally& tally) {
  std::vector<std::pair<std::size_t, isopool::Future<std::string>>> calls;
  for (const int id : first_ids(100)) {
    const auto size = static_cast<std::size_t>(dice.below(1 << dice.below(21)));
    calls.emplace_back(size, pool.submit(options, echo_bytes, id, bytes_for(id, size), false));
  }
  for (int id = 0; const auto& [size, future] : calls) {
    const std::exception_ptr error = future.exception();
    tally.record(id, !error && future.result() == bytes_for(id, size), error);
    ++id;
  }
}

void kill_until_stopped(const std::stop_token& stop, ProcessPool& pool, Dice dice, int longest_pause,
                        int& kills) {
  while (!stop.stop_requested()) {
    std::this_thread::sleep_for(std::chrono::microseconds(dice.below(longest_pause)));
    const std::vector<pid_t> workers = pool.worker_pids();
    if (!workers.empty() && kill_worker(workers.at(dice.next() % workers.size()))) ++kills;
  }
}

// What the host and its fork server hold while the pool is idle and whole.
struct Footprint {
  std::size_t descriptors = 0;
  std::size_t mappings = 0;
  std::size_t resident_bytes = 0;
};

Footprint footprint_of(ProcessPool& pool, std::size_t expected_descriptors = SIZE_MAX) {
  board().reset();
  std::vector<IntFuture> one_a_worker(worker_count);
  for (IntFuture& future : one_a_worker) future = pool.submit({.capture_output = true}, hold);
  board().started.wait_for(worker_count);
  board().released.add();
  for (const IntFuture& future : one_a_worker) EXPECT_EQ(outcome(future), "0");

  EXPECT_TRUE(eventually([&] { return pool.worker_pids().size() == worker_count; }));
  // Pages of large payloads are kept for reuse until the pool has been idle for a moment.
  EXPECT_TRUE(eventually([] {
    return std::ranges::none_of(own_pool_mappings(), [](const Mapping& mapping) {
      return mapping.name.starts_with("/memfd:isopool-heap");
    });
  }));
  malloc_trim(0);
  Footprint footprint{.mappings = own_pool_mappings().size()};
  const pid_t server = parent_of(pool.worker_pids().at(0));
  footprint.resident_bytes = status_bytes(getpid(), "RssAnon") + status_bytes(server, "RssAnon");
  // The manager closes the socket of a reply only after it has sent that, and so woken the worker.
  EXPECT_TRUE(eventually([&] {
    footprint.descriptors = descriptors_of(getpid()).size() + descriptors_of(server).size();
    return footprint.descriptors <= expected_descriptors;
  }));
  return footprint;
}

void expect_flat(const Footprint& before, const Footprint& after) {
  std::cout << "descriptors " << before.descriptors << " -> " << after.descriptors << ", shared mappings "
            << before.mappings << " -> " << after.mappings << ", private memory "
            << before.resident_bytes / 1024 << " -> " << after.resident_bytes / 1024 << " KiB\n";
  EXPECT_LE(after.mappings, before.mappings);
#ifndef ISOPOOL_TEST_SANITIZED  // A sanitizer holds on to freed memory.
  EXPECT_LE(after.resident_bytes, before.resident_bytes + (8 * mebibyte));
#endif
}

class RandomKills : public StressTest, public testing::WithParamInterface<bool> {
 protected:
  void run(Load load, int least_tasks, int least_kills) {
    ProcessPool pool(worker_count);
    if (Tally unharmed; load == merge_streams) load(pool, {}, dice(), unharmed);
    run_round(pool, load);
    const Footprint before = footprint_of(pool);
    while ((total_.tasks < least_tasks || total_.kills < least_kills) && !HasFailure()) run_round(pool, load);
    std::cout << total_.tasks << " tasks, " << total_.kills << " kills, " << total_.crashed << " failed, "
              << total_.wrong << " wrong, " << total_.repeated_runs << " repeated runs\n";
    expect_flat(before, footprint_of(pool, before.descriptors));
  }

  int microseconds_between_kills = 2000;  // at most

 private:
  void run_round(ProcessPool& pool, Load load) {
    const bool with_retries = GetParam();
    const Tally earlier = total_;
    board().reset();
    {
      const std::jthread killer(kill_until_stopped, std::ref(pool), Dice(dice().next()),
                                microseconds_between_kills, std::ref(total_.kills));
      load(pool, {.retries = with_retries ? 1000 : 0}, dice(), total_);
    }
    const int kills = total_.kills - earlier.kills;
    EXPECT_LE(total_.crashed - earlier.crashed, with_retries ? 0 : kills);
    EXPECT_LE(total_.repeated_runs - earlier.repeated_runs, with_retries ? kills : 0);
  }

  Tally total_;
};
INSTANTIATE_TEST_SUITE_P(Stress, RandomKills, testing::Bool(), [](const auto& retries) {
  return retries.param ? "WithRetries" : "WithoutRetries";
});

TEST_P(RandomKills, DuringTinyTasks) {
  run(submit_tiny_tasks, brief_or_long(tiny_tasks_in_brief, 10'000'000), brief_or_long(100, 10'000));
}

TEST_P(RandomKills, DuringAChunkedMap) {
  run(map_tiny_items, brief_or_long(tiny_tasks_in_brief, 10'000'000), brief_or_long(100, 3000));
}

TEST_P(RandomKills, DuringAReduce) {
  run(sum_tiny_items, brief_or_long(tiny_tasks_in_brief, 100'000'000), brief_or_long(100, 3000));
}

TEST_P(RandomKills, DuringHostCalls) {
  run(call_the_host, brief_or_long(1000, 200'000), brief_or_long(100, 5000));
}

TEST_P(RandomKills, DuringPrioritiesDeadlinesAndResizing) {
  run(submit_as_a_service, brief_or_long(2000, 300'000), brief_or_long(50, 3000));
}

// These refuse retries.
using RandomKillsOfState = RandomKills;
INSTANTIATE_TEST_SUITE_P(Stress, RandomKillsOfState, testing::Values(false),
                         [](const auto& /*retries*/) { return "WithoutRetries"; });

TEST_P(RandomKillsOfState, DuringCallsOnAnActor) {
  run(call_an_actor, brief_or_long(1000, 300'000), brief_or_long(50, 3000));
}

TEST_P(RandomKillsOfState, DuringAStream) {
  run(read_a_stream, brief_or_long(20'000, 5'000'000), brief_or_long(50, 3000));
}

// The first spare comes only after a stall, which a kill would end. The later ones come at once.
TEST_P(RandomKillsOfState, DuringAMergeOnSpareWorkers) {
  microseconds_between_kills = 60'000;
  run(merge_streams, brief_or_long(200, 10'000), brief_or_long(20, 1000));
}

TEST_P(RandomKills, DuringPayloadsOfEverySize) {
  run(submit_payloads, brief_or_long(1000, 20'000), brief_or_long(100, 2000));
}

}  // namespace
}  // namespace faults
