// A wait that could never end makes progress, or else throws.

#include <atomic>
#include <latch>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Stalls, Executors);

// Long enough for a wait to have looked for a stall several times.
constexpr auto slow_step = 1300ms;

void count_for_ever(const Emitter<int>& out) {
  for (int n = 0; out.emit(n);) ++n;
}
ISOPOOL_TASK(count_for_ever);

int index_or_minus_one() {
  try {
    return this_task::worker_index();
  } catch (const InvalidStateError&) {
    return -1;
  }
}
ISOPOOL_TASK(index_or_minus_one);

int sleep_for_ms(int count) {
  std::this_thread::sleep_for(count * 1ms);
  return count;
}
ISOPOOL_TASK(sleep_for_ms);

struct Table {
  void scan(const Emitter<int>& out) const { count_for_ever(out); }
  void scan_on_a_thread(const Emitter<int>& out) const { std::thread(count_for_ever, out).join(); }
  [[nodiscard]] int size() const { return rows; }

  int rows = 7;
};

// Returns streams that hold that many more workers than the pool has.
template <class Pool>
std::vector<Stream<int>> open_streams(Pool& pool, int extra = 0) {
  std::vector<Stream<int>> streams;
  for (int i = 0; i != pool.max_workers() + extra; ++i)
    streams.push_back(pool.stream({.buffer_size = 2}, count_for_ever));
  return streams;
}

// While it lives, nothing can be sure that the program waits for itself.
class LiveThread {
  std::jthread thread_{[](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::this_thread::sleep_for(10ms);
  }};
};

TYPED_TEST(Stalls, MoreStreamsThanWorkersCanBeMerged) {
  TypeParam pool(2);
  const LiveThread bystander;
  std::vector<Stream<int>> streams = open_streams(pool, 8);
  for (int n = 0; n != 5; ++n) {
    std::vector<Future<std::optional<int>>> heads;
    heads.reserve(streams.size());
    for (Stream<int>& stream : streams) heads.push_back(stream.next());
    EXPECT_EQ(when_all(heads).result(), std::vector<std::optional<int>>(streams.size(), n));
  }
}

TYPED_TEST(Stalls, ASpareWorkerRunsTheInitializerHasNoIndexAndStaysWhileItIsNeeded) {
  struct CountStart {
    void operator()() const { starts.increment(); }
    Counter starts;
  };
  const Counter starts = Counter::create();
  TypeParam pool({.max_workers = 1, .initializer = CountStart{starts}});
  std::vector<Stream<int>> streams = open_streams(pool);
  for (int round = 0; round != 20; ++round) {
    EXPECT_EQ(*streams[0].begin(), round);
    EXPECT_EQ(pool.submit(index_or_minus_one).result(patience), -1);
  }
  EXPECT_EQ(read_all(pool.map(square, numbers(100))), squares(100));
  EXPECT_EQ(starts.value(), pool.max_workers() + 1);

  for (const Stream<int>& stream : streams) stream.future().kill();
  for (const Stream<int>& stream : streams) wait(std::vector{stream.future()});
  for (int round = 0; round != 20; ++round) EXPECT_GE(pool.submit(index_or_minus_one).result(), 0);
}

TYPED_TEST(Stalls, ASubmitThatWaitsForRoomGetsASpareWorker) {
  TypeParam pool({.max_workers = 1, .max_pending = 1});
  const LiveThread bystander;
  const std::vector<Stream<int>> streams = open_streams(pool);
  std::vector<Future<int>> futures;
  for (const int n : numbers(4)) futures.push_back(pool.submit(square, n));
  EXPECT_EQ(results_of(futures), squares(4));
}

TYPED_TEST(Stalls, AWaitThatHidesItsTaskGetsASpareWorkerOnceAllThreadsWait) {
  TypeParam pool(1);
  const std::vector<Stream<int>> streams = open_streams(pool);
  Promise<int> relayed;
  pool.submit(square, 3).add_done_callback(
      [&](const Future<int>& done) { relayed.set_result(done.result()); });
  EXPECT_EQ(relayed.future().result(), 9);
}

TYPED_TEST(Stalls, ASpareWorkerThatCannotStartIsNamedInTheDeadlock) {
  TypeParam pool({.max_workers = 1, .initializer = [] { static_cast<void>(this_task::worker_index()); }});
  std::vector<Stream<int>> streams = open_streams(pool);
  const Future<int> queued = pool.submit(square, 3);
  EXPECT_TRUE(holds<Deadlock>(thrown_by([&] { queued.result(); }), "has no index"));
  streams.clear();
  EXPECT_EQ(queued.result(), 9);
}

TYPED_TEST(Stalls, ASlowReaderIsNoStall) {
  TypeParam pool(1);
  std::latch has_read(1);
  const std::jthread reader([&, streams = open_streams(pool)]() mutable {
    for (Stream<int>& stream : streams) EXPECT_EQ(*stream.begin(), 0);
    has_read.count_down();
    std::this_thread::sleep_for(slow_step);
    streams.clear();
  });
  has_read.wait();
  EXPECT_GE(pool.submit(index_or_minus_one).result(), 0);
}

TYPED_TEST(Stalls, AWaitForALiveThreadOrALongTaskIsNoStall) {
  TypeParam pool(1);
  const auto table = pool.template make_actor<Table>();
  const Stream<int> unread = table.template stream<&Table::scan>({.buffer_size = 1});
  Promise<int> promise;
  const auto sleep = [] { std::this_thread::sleep_for(slow_step); };
  const std::jthread setter([&] {
    pool.submit(sleep).result();
    std::this_thread::sleep_for(slow_step);
    promise.set_result(1);
  });
  EXPECT_EQ(promise.future().result(), 1);
}

TYPED_TEST(Stalls, TheReaderOfAnActorsStreamCannotWaitForACallOnIt) {
  TypeParam pool(1);
  const auto table = pool.template make_actor<Table>();
  for (const bool emits_on_a_thread : {false, true}) {
    std::optional rows(emits_on_a_thread ? table.template stream<&Table::scan_on_a_thread>({.buffer_size = 2})
                                         : table.template stream<&Table::scan>({.buffer_size = 2}));
    EXPECT_EQ(*rows->begin(), 0);
    const Future<int> size = table.template call<&Table::size>();
    EXPECT_TRUE(holds<Deadlock>(thrown_by([&] { size.result(); }), "actor's stream unread"));
    EXPECT_EQ(*rows->begin(), 1);
    rows.reset();
    EXPECT_EQ(size.result(), 7);
  }
}

TYPED_TEST(Stalls, EveryKindOfWaitThrowsAndTheReadersComesFirst) {
  TypeParam pool({.max_workers = 1, .max_pending = 1});
  const auto table = pool.template make_actor<Table>();
  Promise<void> has_finished;
  const std::jthread reader([&] {
    const Stream<int> unread = table.template stream<&Table::scan>({.buffer_size = 1});
    Stream<int> second = table.template stream<&Table::scan>();
    EXPECT_THROW(static_cast<void>(*second.begin()), Deadlock);
    EXPECT_THROW(wait(std::vector{second.future()}), Deadlock);
    EXPECT_THROW(table.template call<&Table::size>(), Deadlock);
    has_finished.set_result();
  });
  has_finished.future().result();
}

TYPED_TEST(Stalls, ShutdownCutsShortAStreamThatNoThreadWillRead) {
  TypeParam pool(1);
  std::vector<Stream<int>> streams = open_streams(pool);
  const Future<int> queued = pool.submit(index_or_minus_one);
  pool.shutdown();
  EXPECT_GE(queued.result(), 0);
  EXPECT_THROW(static_cast<void>(std::ranges::distance(streams[0])), ShutdownError);
}

TYPED_TEST(Stalls, ShutdownWaitsForAReaderThatIsSlow) {
  TypeParam pool(1);
  const auto five = [](const Emitter<int>& out) {
    for (const int n : numbers(5)) out.emit(n);
  };
  const std::jthread reader([stream = pool.stream({.buffer_size = 1}, five)]() mutable {
    std::this_thread::sleep_for(slow_step);
    EXPECT_EQ(std::ranges::distance(stream), 5);
  });
  pool.shutdown();
}

TYPED_TEST(Stalls, AnExceptionCancelsATaskThatWaitsForAPromise) {
  const LiveThread bystander;
  const Promise<int> input;
  Future<int> waiting;
  Future<int> other;
  const auto fail_early = [&] {
    TypeParam pool(1);
    waiting = pool.submit(square, after(pool.submit(square, after(input.future()))));
    other = pool.submit(square, after(pool.submit(square, 2)));
    throw std::range_error("before the promise was set");
  };
  EXPECT_THROW(fail_early(), std::range_error);
  EXPECT_TRUE(waiting.cancelled());
  EXPECT_EQ(other.result(0s), 16);
}

TYPED_TEST(Stalls, ShutdownFailsATaskWhosePromiseNoThreadCanSet) {
  const Promise<int> input;
  const Future<int> waiting = TypeParam(1).submit(square, after(input.future()));
  EXPECT_TRUE(holds<Deadlock>(waiting.exception(0s), "promise"));
}

TYPED_TEST(Stalls, ACallbackMayWaitForAChainAStreamAndAnActor) {
  TypeParam pool(1);
  const LiveThread bystander;
  const auto table = pool.template make_actor<Table>();
  const auto twice = [](int n) { return 2 * n; };
  const auto wait_for_all = [&](int n) {
    const Future<int> step = pool.submit(square, n).then(twice);
    const int chain = when_all({step, step.then(pool, square).then(twice)}).result().back();
    const int size = table.template call<&Table::size>().then(twice).result();
    Stream<int> rows = table.template stream<&Table::scan>();
    return chain + size +
           *rows.next().then([&](std::optional<int>) { return rows.next().result(); }).result();
  };
  const Gate gate = Gate::create();
  const Future<int> all = pool.submit(hold, gate, 2).then(wait_for_all);
  gate.open();
  EXPECT_EQ(all.result(), 128 + 14 + 1);
}

TYPED_TEST(Stalls, AWaitingCallbackIsOvertakenOnlyByWhatItNeeds) {
  // After the first round's stall, the main thread looks for one often. It may do so just as the step that
  // the callback waits for has been queued.
  for (int round = 0; round != 12; ++round) {
    TypeParam pool(1);
    const Gate gate = Gate::create();
    const Future<int> first = pool.submit(hold, gate, 1);
    Promise<int> relayed;
    std::vector<int> order;
    first.add_done_callback([&](const Future<int>& /*done*/) {
      order.push_back(pool.submit(sleep_for_ms, round).then([](int n) { return n; }).result());
      order.push_back(relayed.future().result());
    });
    first.add_done_callback([&](const Future<int>& /*done*/) {
      order.push_back(-1);
      relayed.set_result(-2);
    });
    const Future<void> last = first.then([](int) {});
    gate.open();
    last.result();
    pool.shutdown();
    ASSERT_EQ(order, (std::vector{round, -1, -2}));
  }
}

TYPED_TEST(Stalls, OneActorsFullQueueHoldsUpNothingElse) {
  TypeParam pool({.max_workers = 1, .max_pending = 2});
  const auto busy = pool.template make_actor<Table>();
  const auto idle = pool.template make_actor<Table>();
  Stream<int> rows = busy.template stream<&Table::scan>();
  EXPECT_EQ(*rows.begin(), 0);
  for (int call = 0; call != 2; ++call) busy.template call<&Table::size>();
  const auto soon = std::chrono::steady_clock::now() + 20ms;
  EXPECT_TRUE(holds<TaskTimeout>(busy.template call<&Table::size>({.deadline = soon}).exception(0s)));
  EXPECT_EQ(idle.template call<&Table::size>().result(), 7);
  EXPECT_EQ(pool.try_submit(square, 3).value().result(), 9);
}

}  // namespace
}  // namespace isopool::test
