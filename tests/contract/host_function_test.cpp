// Tasks call the program through a HostFunction.

#include <atomic>
#include <cstdlib>
#include <latch>
#include <memory>
#include <numeric>
#include <optional>
#include <ranges>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(HostFunctions, Executors);
CONTRACT_SUITE(IsolatedHostFunctions, IsolatingExecutors);

using Note = HostFunction<void(int)>;
using Lookup = HostFunction<int(int)>;

int look_up(const Lookup& lookup, int key) { return lookup(key); }
ISOPOOL_TASK(look_up);

void post_numbers(const Note& note, int count) {
  for (int n = 0; n != count; ++n) note.post(n);
}
ISOPOOL_TASK(post_numbers);

// Notes an event when it is destroyed.
std::shared_ptr<void> noting_its_end(EventLog& log) {
  return {nullptr, [&log](void* /*null*/) { log.add(1); }};
}

TYPED_TEST(HostFunctions, ValuesAndExceptionsCrossAsATasksDo) {
  TypeParam pool(1);
  using Repeat =
      HostFunction<std::unique_ptr<std::string>(std::string_view, std::span<const int>, const char*)>;
  const Repeat repeat([own = std::make_unique<char>('!')](std::string_view text, std::span<const int> times,
                                                          const char* end) {
    if (times.empty()) throw std::out_of_range("no times");
    auto result = std::make_unique<std::string>();
    for (int i = 0; i != times.back(); ++i) *result += text;
    *result += std::string(end) + *own;
    return result;
  });
  const auto task = [](const Repeat& host, int times) {
    return *host("ab", std::vector(static_cast<std::size_t>(times), times), ".");
  };
  EXPECT_EQ(pool.submit(task, repeat, 2).result(), "abab.!");
  EXPECT_EQ(pool.submit(task, repeat, 100'000).result().size(), 200'002U);
  EXPECT_TRUE(holds<std::out_of_range>(pool.submit(task, repeat, 0).exception(), "no times"));
}

TYPED_TEST(HostFunctions, ArraysAndOtherFunctionsCrossInACall) {
  SKIP_IN_SANDBOX("a sandbox refuses a HostFunction from a worker");
  TypeParam pool(1);
  using Table = SharedArray<const int>;
  using Open = HostFunction<std::pair<Table, Lookup>(const Lookup&)>;
  const Open open([](const Lookup& given) {
    const SharedArray<int> table(2);
    std::iota(table.begin(), table.end(), 5);
    return std::pair(Table(table), given.valid() ? given : Lookup([](int key) { return -key; }));
  });
  const auto task = [](const Open& host, const Lookup& own) {
    const auto [table, made] = host({});
    return std::pair(made(table[0]) + host(own).second(table[1]), made);
  };
  const auto [sum, returned] = pool.submit(task, open, Lookup(square)).take();
  EXPECT_EQ(sum, 31);
  EXPECT_EQ(pool.submit(look_up, returned, 2).result(), -2);
}

TYPED_TEST(HostFunctions, PostsArriveInOrderBeforeTheFutureIsDone) {
  TypeParam pool(1);
  std::vector<int> seen;
  const Note note([&](int n) { seen.push_back(n); });
  const auto task = [](const Note& host) {
    for (int n = 0; n != 10'000; ++n) n % 3000 == 7 ? host(n) : host.post(n);
  };
  pool.submit(task, note).result();
  EXPECT_EQ(seen, numbers(10'000));
}

struct Plain {
  int operator()(int item) const { return note.post(item), item * item; }
  Note note;
};
struct Archived {
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & note;
  }
  Note note;
};

TYPED_TEST(HostFunctions, CallsRunOneAtATimeFromAnyPoolAndAnyKindOfWork) {
  TypeParam pool(2);
  ThreadPoolExecutor other(2);
  long sum = 0;  // unguarded, for ThreadSanitizer to judge too
  std::atomic<int> inside = 0;
  const Note note([&](int n) {
    EXPECT_EQ(++inside, 1);
    sum += n;
    --inside;
  });
  auto elsewhere = other.map(Plain{note}, std::views::iota(0, 1000));
  auto here = pool.map(Plain{note}, std::views::iota(0, 1000));
  pool.for_each([](const Archived& held, int n) { held.note(n); }, broadcast(Archived{note}), numbers(100));
  EXPECT_EQ(pool.reduce(std::plus(), 0, Plain{note}, numbers(100)), 328'350);
  const auto emit_and_post = [](const Emitter<int>& out, const Note& host) { out.emit(1), host.post(1); };
  EXPECT_EQ(std::ranges::distance(pool.stream(emit_and_post, note)), 1);
  EXPECT_EQ(read_all(std::move(here)), squares(1000));
  EXPECT_EQ(read_all(std::move(elsewhere)), squares(1000));
  EXPECT_EQ(sum, 2 * 499'500 + 2 * 4950 + 1);
}

TYPED_TEST(HostFunctions, ASlowOneDelaysOnlyItsOwnCallers) {
  TypeParam pool(1);
  std::latch released(1);
  const Future<void> slow = pool.submit(post_numbers, Note([&](int /*n*/) { released.wait(); }), 3);
  for (int n = 0; n != pool.max_workers(); ++n)
    EXPECT_EQ(pool.submit(look_up, Lookup(square), n).result(patience), n * n);
  EXPECT_FALSE(slow.done());
  EXPECT_EQ(pool.stats().running, 1U);
  const bool is_killed = slow.kill();
  released.count_down();
  wait(std::vector{slow});
  EXPECT_EQ(slow.cancelled(), is_killed);
}

TYPED_TEST(HostFunctions, AnItemThatWaitsForItsPostHoldsUpNoOtherAndTakesNoRoom) {
  TypeParam pool({.max_workers = 1, .max_pending = 100});
  ThreadPoolExecutor threads(1);  // without max_pending, a chunk's items settle together
  std::latch released(1);
  const Note slow([&](int /*n*/) { released.wait(); });
  const auto post_once = [](const Note& host, int item) { return item == 2 ? host.post(0) : void(), item; };
  auto results = threads.map({.chunk_size = 6, .ordered = false}, post_once, broadcast(slow), numbers(6));
  auto next = results.begin();
  for (int read = 1; read != 5; ++read, ++next) EXPECT_NE(*next, 2);
  EXPECT_NE(*next, 2);

  const auto last = Counter::create();
  const auto count_last = [](const Note& host, const Counter& ends, int item) {
    return item == 9 ? host.post(0), ends.increment() : 0;
  };
  const std::jthread summer([&] {
    EXPECT_EQ(pool.reduce({.chunk_size = 10}, std::plus(), 0, count_last, broadcast(slow), broadcast(last),
                          numbers(10)),
              1);
  });
  last.wait_for(1);
  for (int n = 0; n != 20; ++n)
    EXPECT_EQ(pool.submit({.deadline = std::chrono::steady_clock::now() + patience}, square, n).result(),
              n * n);
  released.count_down();
}

TYPED_TEST(HostFunctions, ACallablesDestructorDelaysNoCall) {
  std::latch posted(1);
  std::latch released(1);
  EventLog ends;
  TypeParam pool(1);
  std::shared_ptr<void> slow_end(nullptr, [&](void* /*null*/) { ends.add(1), released.wait(); });
  EventLog calls;
  const Note other([&](int n) { calls.add(n); });
  pool.submit(post_numbers, Note([&, end = std::move(slow_end)](int /*n*/) { posted.wait(); }), 1);
  pool.submit(square, 1).result();
  posted.count_down();
  ends.wait_for(1);
  pool.submit(post_numbers, other, 1);
  EXPECT_NO_THROW(calls.wait_for(1));
  released.count_down();
}

TYPED_TEST(HostFunctions, ATaskThatPostsWithoutEndIsHeldUp) {
  TypeParam pool(1);
  using Log = HostFunction<void(std::string)>;
  for (const std::size_t size : {std::size_t{1}, std::size_t{100'000}}) {
    const auto thousands = Counter::create();
    std::latch released(1);
    std::size_t handled = 0;
    const Log log([&](const std::string& /*line*/) { released.wait(), ++handled; });
    const auto task = [](const Log& host, std::size_t length, const Counter& progress) {
      std::size_t posts = 0;
      for (std::size_t bytes = 0; !this_task::stop_requested(); ++posts) {
        host.post(std::string(length, 'x'));
        bytes += length + 1000;
        if (bytes < 1'000'000) continue;
        bytes = 0;
        progress.increment();
      }
      return posts;
    };
    const Future<std::size_t> posts = pool.submit(task, log, size, thousands);
    thousands.wait_for(2);
    std::this_thread::sleep_for(200ms);
    EXPECT_LE(thousands.value(), 10);
    posts.request_stop();
    released.count_down();
    EXPECT_EQ(posts.result(patience), handled);
  }
}

TYPED_TEST(HostFunctions, APostsExceptionIsPrinted) {
  TypeParam pool(1);
  testing::internal::CaptureStderr();
  pool.submit(post_numbers, Note([](int n) { fail("post " + std::to_string(n)); }), 2).result();
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "post 1"));
}

struct Keeper {
  explicit Keeper(Lookup given) : lookup(std::move(given)), first(lookup(1)) {}
  [[nodiscard]] int ask(int key) const { return first + lookup(key); }

  Lookup lookup;
  int first;
};

TYPED_TEST(HostFunctions, TheCallableLastsUntilTheLastHandleInAnyProcess) {
  EventLog ends;
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(look_up, Lookup([end = noting_its_end(ends)](int key) { return key; }), 3).result(),
            3);
  ends.wait_for(1);
  {
    const auto actor =
        pool.template make_actor<Keeper>(Lookup([end = noting_its_end(ends)](int key) { return 10 * key; }));
    for (int key = 0; key != 20; ++key)
      EXPECT_EQ(actor.template call<&Keeper::ask>(key).result(), 10 + 10 * key);
    EXPECT_EQ(ends.events().size(), 1U);
  }
  ends.wait_for(2);
}

TYPED_TEST(HostFunctions, OnlyATaskCanCall) {
  TypeParam pool(1);
  const Lookup lookup(square);
  EXPECT_TRUE(holds<InvalidStateError>(thrown_by([&] { lookup(1); }), "only a running task"));
  EXPECT_TRUE(holds<InvalidStateError>(pool.submit(look_up, Lookup(), 1).exception(), "not valid"));
  EXPECT_TRUE(holds<InvalidStateError>(
      pool.submit(look_up, Lookup([&](int key) { return lookup(key); }), 1).exception()));
}

TYPED_TEST(HostFunctions, TheTagReachesTheTaskItsCallsItsReportAndTheTrace) {
  constexpr std::uint64_t tag = 0xFFFF'FFFF'FFFF'FFF1;
  const Timeline timeline;
  using Ask = HostFunction<std::uint64_t()>;
  const Ask ask([] { return this_task::tag(); });
  const auto both = [](const Ask& host) { return std::pair(this_task::tag(), host()); };
  {
    TypeParam pool({.max_workers = 1, .on_task_done = timeline.recorder()});
    const auto tagged = pool.submit({.report = true, .tag = tag}, both, ask);
    EXPECT_EQ(tagged.result(), std::pair(tag, tag));
    EXPECT_EQ(tagged.report().tag, tag);
    EXPECT_EQ(pool.submit(both, ask).result(), (std::pair<std::uint64_t, std::uint64_t>()));
  }
  std::ostringstream trace;
  timeline.write_trace(trace);
  EXPECT_TRUE(contains(trace.str(), R"("tag":"18446744073709551601")"));

  TypeParam pool(1);
  const auto own_tag = [](int /*item*/) { return this_task::tag(); };
  EXPECT_EQ(
      pool.reduce({.task = {.tag = 2}}, std::plus(), std::uint64_t{0}, own_tag, std::views::iota(0, 5000)),
      10'000U);
  EXPECT_EQ(this_task::tag(), 0U);
}

// Keeps the program from ever being sure that it waits for itself.
std::jthread start_bystander() {
  return std::jthread([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::this_thread::sleep_for(10ms);
  });
}

TYPED_TEST(HostFunctions, OneMaySubmitAndWaitWhileEveryWorkerWaitsForIt) {
  TypeParam pool(1);
  const std::jthread bystander = start_bystander();
  const Lookup lookup([&](int key) { return pool.submit(square, key).result(); });
  std::vector<Future<int>> futures;
  for (int key = 0; key != 30; ++key) futures.push_back(pool.submit(look_up, lookup, key));
  EXPECT_EQ(results_of(futures), squares(30));
}

TYPED_TEST(HostFunctions, ACallThatTheRunningOneWaitsForThrows) {
  TypeParam pool(2);
  const std::jthread bystander = start_bystander();
  Lookup lookup;
  lookup = Lookup([&](int way) -> int {
    if (way == 1) return lookup(0);
    if (way == 2) return pool.submit(look_up, lookup, 0).result();
    if (way == 3) return ThreadPoolExecutor(1).submit(look_up, lookup, 0).result();
    if (way == 4) return pool.reduce(std::plus(), 0, look_up, broadcast(lookup), std::vector(20, 0));
    if (way == 6) return pool.map(look_up, broadcast(lookup), std::vector(20, 0)).to_vector().at(0);
    if (way == 5) pool.run([](const Lookup& host) { host.post(0); }, lookup);
    return 7;
  });
  for (const int way : {1, 2, 3, 4, 6})
    EXPECT_TRUE(holds<Deadlock>(pool.submit(look_up, lookup, way).exception(patience), "one at a time"))
        << way;
  testing::internal::CaptureStderr();
  EXPECT_EQ(pool.submit(look_up, lookup, 5).result(patience), 7);
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "one at a time"));
}

TYPED_TEST(HostFunctions, ACallThatTheRunningOneDoesNotNeedOnlyWaitsItsTurn) {
  TypeParam pool(2);
  std::vector<int> seen;
  std::optional<Stream<int>> stream;
  Note note;
  note = Note([&](int n) {
    seen.push_back(n);
    if (n != 0) return;
    const auto post_and_emit = [](const Emitter<int>& out, const Note& host) {
      host.post(1);
      std::this_thread::sleep_for(30ms);
      out.emit(5);
    };
    seen.push_back(*stream.emplace(pool.stream(post_and_emit, note)).begin());
  });
  pool.submit(post_numbers, note, 1).result();
  stream->future().result();
  EXPECT_EQ(seen, (std::vector{0, 5, 1}));
}

TYPED_TEST(HostFunctions, OneThatWaitsForWhatCannotComeThrows) {
  TypeParam pool(2);
  const Promise<int> never_set;
  const Lookup for_promise([&](int /*key*/) { return never_set.future().result(); });
  EXPECT_TRUE(
      holds<Deadlock>(pool.submit(look_up, for_promise, 0).exception(), "a host function would wait"));

  const std::jthread bystander = start_bystander();
  Actor<Keeper> actor;
  const Lookup for_actor(
      [&](int key) { return key == 2 ? actor.run([](Keeper& self) { return self.first; }) : key; });
  actor = pool.template make_actor<Keeper>(for_actor);
  EXPECT_TRUE(holds<Deadlock>(actor.call<&Keeper::ask>(2).exception(patience), "actor"));
  EXPECT_EQ(actor.run<&Keeper::ask>(3), 4);
}

TYPED_TEST(IsolatedHostFunctions, PostsArriveThoughTheTaskThenCrashes) {
  TypeParam pool(1);
  std::vector<int> seen;
  const Note note([&](int n) { seen.push_back(n); });
  const auto task = [](const Note& host) { post_numbers(host, 1000), std::abort(); };
  EXPECT_TRUE(holds<WorkerCrashed>(pool.submit(task, note).exception()));
  EXPECT_EQ(seen, numbers(1000));
}

TYPED_TEST(IsolatedHostFunctions, AWorkerDiesOnTimeButItsFutureWaitsForTheCall) {
  TypeParam pool(1);
  for (const bool is_killed : {false, true}) {
    EventLog calls;
    std::latch released(1);
    const Lookup slow([&](int key) { return calls.add(key), released.wait(), key; });
    const std::uint64_t started = pool.stats().workers_started;
    const Future<int> future = pool.submit({.timeout = is_killed ? patience : 300ms}, look_up, slow, 1);
    calls.wait_for(1);
    if (is_killed) {
      EXPECT_TRUE(future.kill());
    }
    while (pool.stats().workers_started <=
           std::max<std::uint64_t>(started, static_cast<std::uint64_t>(pool.max_workers())))
      std::this_thread::sleep_for(1ms);
    EXPECT_FALSE(future.done());
    released.count_down();
    EXPECT_TRUE(is_killed ? holds<CancelledError>(thrown_by([&] { future.result(); }))
                          : holds<TaskTimeout>(future.exception()));
  }
}

TYPED_TEST(IsolatedHostFunctions, AnyThreadOfATaskMayCall) {
  TypeParam pool(1);
  int sum = 0;
  const Lookup add_up([&](int n) { return sum += n, n; });
  const auto task = [](const Emitter<int>& out, const Lookup& host) {
    std::vector<std::jthread> threads;
    for (int i = 0; i != 3; ++i) {
      threads.emplace_back([&] {
        for (int n = 0; n != 100; ++n) host.post(1), out.emit(host(n) - n);
      });
    }
  };
  EXPECT_EQ(std::ranges::count(pool.stream(task, add_up), 0), 300);
  EXPECT_EQ(sum, 3 * (4950 + 100));
}

thread_local Note note_of_this_thread;

TYPED_TEST(IsolatedHostFunctions, AWorkerThatWasAsleepLetsGoOfItsHandleAsItExits) {
  testing::internal::CaptureStderr();
  {
    TypeParam pool(2);
    pool.run([](const Note& note) { note_of_this_thread = note; }, Note([](int /*n*/) {}));
    std::this_thread::sleep_for(20ms);
    static_cast<void>(pool.stats());  // the parent now stops reading the sleepers
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

const Lookup global_lookup(square);

TYPED_TEST(IsolatedHostFunctions, AWorkersOwnCopyNeverRuns) {
  SKIP_IN_SANDBOX("a sandbox refuses a HostFunction from a worker");
  TypeParam pool(1);
  EXPECT_TRUE(
      holds<InvalidStateError>(pool.submit([] { return global_lookup(2); }).exception(), "as an argument"));
  EXPECT_TRUE(holds<InvalidStateError>(pool.submit([] { return Lookup(square)(2); }).exception(),
                                       "made in a worker"));
  EXPECT_TRUE(
      holds<SerializationError>(pool.submit([] { return Lookup(square); }).exception(), "a worker has made"));
  EXPECT_EQ(pool.submit(look_up, global_lookup, 2).result(), 4);
}

}  // namespace
}  // namespace isopool::test
