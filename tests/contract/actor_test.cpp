#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Actors, Executors);
CONTRACT_SUITE(IsolatedActors, IsolatingExecutors);

struct Named {
  [[nodiscard]] const std::string& name() const noexcept { return own_name; }
  std::string own_name;
};

// It can be neither copied, moved nor serialized.
class Ledger : public Named {
 public:
  Ledger(std::string_view name, Counter ends) : Named{std::string(name)}, ends_(std::move(ends)) {
    if (name == "throws") throw std::range_error("no such ledger");
    if (name == "crashes") std::abort();
  }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() { ends_.increment(); }  // NOLINT(*-exception-escape)

  int append(int entry) { return entries_.push_back(entry), static_cast<int>(entries_.size()); }
  [[nodiscard]] std::vector<int> entries() const { return entries_; }
  void list(Emitter<int> out, int times) const {  // NOLINT(*-unnecessary-value-param)
    for (const int entry : entries_) out.emit(entry * times);
  }

 private:
  std::mutex unmovable_;
  Counter ends_;
  std::vector<int> entries_;
};

int append_twice(Ledger& self, int entry) { return self.append(entry), self.append(entry); }
ISOPOOL_TASK(append_twice);
std::size_t length_of(const std::vector<int>& self) { return self.size(); }
ISOPOOL_TASK(length_of);

constexpr auto wait_at = [](Ledger& /*self*/, const Gate& gate) { gate.pass(); };
constexpr auto spin_in = [](Ledger& /*self*/, const Counter& count) { return run_until_stopped(count); };

template <class Pool>
Actor<Ledger> make_ledger(Pool& pool, const char* name = "books", const Counter& ends = Counter::create()) {
  return pool.template make_actor<Ledger>(name, ends);
}

TYPED_TEST(Actors, KeepsItsStateThroughEveryKindOfCallAndAnException) {
  TypeParam pool({.max_workers = 1, .initializer = [] {}, .max_tasks_per_worker = 1, .idle_timeout = 0s});
  const Actor<Ledger> ledger = make_ledger(pool);
  ledger.call<&Ledger::append>(1);
  ledger.call<&Ledger::append>({.timeout = patience}, 2);
  ledger.call(append_twice, 3);
  const auto thrown = ledger.call([](auto& /*self*/) { return this_task::worker_index(); });
  ledger.call([](Ledger& self, const std::vector<int>& more) { self.append(more.at(0)); },
              broadcast(std::vector{4}));
  EXPECT_EQ(ledger.call<&Ledger::entries>().result(), (std::vector{1, 2, 3, 3, 4}));
  EXPECT_EQ(ledger.call<&Ledger::name>().result(), "books");
  EXPECT_TRUE(holds<InvalidStateError>(thrown.exception(), "actor"));
  EXPECT_TRUE(ledger.ready().done() && ledger.alive());
  EXPECT_EQ(pool.stats().submitted, 7U);

  const auto list = pool.template make_actor<std::vector<int>>(5U, 0);
  EXPECT_EQ(list.call(length_of).result(), 5U);
  EXPECT_EQ(pool.submit(length_of, numbers(3)).result(), 3U);
  EXPECT_THROW(ledger.call<&Ledger::append>({.retries = 1}, 1), std::invalid_argument);
  EXPECT_THROW(Actor<Ledger>().call<&Ledger::entries>(), InvalidStateError);
}

TYPED_TEST(Actors, CallsStayInOrderWhateverTheirPriorityAndInputs) {
  TypeParam pool(1);
  const BusyWorkers busy(pool);
  const Actor<Ledger> ledger = make_ledger(pool);
  Promise<int> input;
  const Promise<int> never_set;
  ledger.call<&Ledger::append>(0).result();
  ledger.call<&Ledger::append>(after(input.future()));
  const auto dropped = ledger.call<&Ledger::append>(after(never_set.future()));
  const auto late = ledger.call<&Ledger::append>({.deadline = std::chrono::steady_clock::now() + 5ms}, -1);
  for (int entry = 2; entry != 2000; ++entry) ledger.call<&Ledger::append>({.priority = entry}, entry);
  EXPECT_TRUE(holds<TaskTimeout>(late.exception(), "not started"));
  input.set_result(1);
  EXPECT_TRUE(dropped.cancel());
  EXPECT_EQ(ledger.call<&Ledger::entries>().result(), numbers(2000));
}

TYPED_TEST(Actors, EndsAfterItsLastHandleAndItsCallsOrAtShutdown) {
  TypeParam pool(1);
  const Counter ends = Counter::create();
  const Gate gate = Gate::create();
  const Actor<Ledger> kept = make_ledger(pool, "kept", ends);
  Future<int> last;
  {
    const Actor<Ledger> ledger = make_ledger(pool, "dropped", ends);
    Actor<Ledger>(ledger).call(wait_at, gate);
    last = ledger.call<&Ledger::append>(1);
  }
  gate.wait_for_arrivals(1);
  EXPECT_EQ(ends.value(), 0);
  gate.open();
  ends.wait_for(1);
  EXPECT_EQ(last.result(), 1);

  last = kept.call<&Ledger::append>(1);
  pool.shutdown();
  EXPECT_EQ(last.result(0s), 1);
  EXPECT_EQ(ends.value(), 2);
  EXPECT_FALSE(kept.alive());
  EXPECT_THROW(kept.call<&Ledger::entries>(), ShutdownError);
  EXPECT_THROW(make_ledger(pool), ShutdownError);
}

TYPED_TEST(Actors, MayKeepReferencesToItsConstructorsArguments) {
  struct Borrower {
    const char* literal;
    std::string_view view;
    const std::string& copy;
    const std::vector<int>& table;
    const double& factor;
  };
  TypeParam pool(1);
  const std::string text(100, 'x');
  const auto actor =
      pool.template make_actor<Borrower>("a literal that is too long to lie in place", std::string_view(text),
                                         text, broadcast(numbers(1000)), broadcast(0.5));
  const auto recite = [](const Borrower& self, const std::vector<std::string>& /*litter*/) {
    return std::tuple(self.literal + std::string(self.view) + self.copy, self.table, self.factor);
  };
  const std::tuple expected("a literal that is too long to lie in place" + text + text, numbers(1000), 0.5);
  for (int call = 0; call != 20; ++call) {
    ASSERT_EQ(actor.call(recite, std::vector(9, std::string(100, '?'))).result(), expected);
  }
}

TYPED_TEST(Actors, MayKeepReferencesToConvertedAndDefaultArguments) {
  struct Keeper {
    Keeper(const std::string& given, const long& count, const std::string& rest = std::string(40, '.'))
        : text(given), number(count), suffix(rest) {}
    const std::string& text;
    const long& number;
    const std::string& suffix;
  };
  TypeParam pool(1);
  const auto actor = pool.template make_actor<Keeper>("a literal that is too long to lie in place", 7);
  const auto recite = [](const Keeper& self, const std::vector<std::string>& /*litter*/) {
    return self.text + std::to_string(self.number) + self.suffix;
  };
  EXPECT_EQ(actor.call(recite, std::vector(9, std::string(42, '?'))).result(),
            "a literal that is too long to lie in place7" + std::string(40, '.'));
}

TYPED_TEST(Actors, MayKeepAReferenceToAnAwaitedBroadcast) {
  struct Borrower {
    const std::vector<int>& table;
  };
  TypeParam pool(1);
  const Actor<Borrower> actor = [&] {
    Promise<Broadcast<std::vector<int>>> table;
    table.set_result(broadcast(numbers(1000)));
    return pool.template make_actor<Borrower>(after(table.future()));
  }();
  EXPECT_EQ(actor.call([](const Borrower& self) { return self.table; }).result(), numbers(1000));
}

TYPED_TEST(Actors, ACallbackMayWaitForALaterCall) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  const Gate gate = Gate::create();
  const auto later =
      ledger.call(wait_at, gate).then([&] { return ledger.call<&Ledger::append>(1).result(patience); });
  gate.open();
  EXPECT_EQ(later.result(), 1);
}

TYPED_TEST(Actors, HaveSerialsOfTheirOwn) {
  TypeParam pool(2);
  std::set<std::uint64_t> serials{pool.submit([] { return this_task::worker_serial(); }).result()};
  std::vector<Actor<Named>> actors(4);
  for (Actor<Named>& actor : actors) {
    actor = pool.template make_actor<Named>();
    EXPECT_TRUE(
        serials.insert(actor.call([](Named& /*self*/) { return this_task::worker_serial(); }).result())
            .second);
  }
}

TYPED_TEST(Actors, AConstructorThatThrowsLosesIt) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool, "throws");
  const auto early = ledger.call<&Ledger::append>(1);
  EXPECT_TRUE(holds<std::range_error>(ledger.ready().exception(), "no such ledger"));
  EXPECT_FALSE(ledger.alive());
  for (const auto& call :
       {early, ledger.call<&Ledger::append>(2), ledger.call<&Ledger::append>(after(early))})
    EXPECT_TRUE(holds<ActorLost>(call.exception(), "no such ledger"));
  EXPECT_EQ(pool.submit(square, 2).result(), 4);
}

TYPED_TEST(Actors, CancellingIsExactAndShutdownReachesItsCalls) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  const Counter starts = Counter::create();
  const auto running = ledger.call(spin_in, starts);
  const std::vector waiting{ledger.call<&Ledger::append>(1), ledger.call<&Ledger::append>(2)};
  starts.wait_for(1);
  EXPECT_TRUE(running.running() && !waiting[0].running());
  EXPECT_FALSE(running.cancel());
  EXPECT_TRUE(waiting[0].cancel());
  EXPECT_EQ(pool.stats().running, 1U);
  pool.shutdown({.wait = false, .cancel_futures = true});
  EXPECT_THROW(waiting[1].result(), CancelledError);
  pool.shutdown({.kill_running = true});
  EXPECT_TRUE(running.cancelled());
}

TYPED_TEST(Actors, KillingACallLosesOnlyAProcess) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  const Counter starts = Counter::create();
  const auto running = ledger.call(spin_in, starts);
  const auto next = ledger.call<&Ledger::append>(1);
  starts.wait_for(1);
  EXPECT_TRUE(running.kill());
  EXPECT_THROW(running.result(), CancelledError);
  if constexpr (std::is_same_v<TypeParam, ThreadPoolExecutor>) {
    EXPECT_EQ(next.result(), 1);
  } else {
    EXPECT_TRUE(holds<ActorLost>(next.exception(), "killed"));
  }
}

TYPED_TEST(Actors, ATimeoutLosesOnlyAProcess) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  const auto slow = ledger.call(
      {.timeout = 10ms, .report = true},
      [](Ledger& /*self*/, const Counter& count) { run_until_stopped(count); }, Counter::create());
  const auto next = ledger.call<&Ledger::append>({.report = true}, 1);
  EXPECT_TRUE(holds<TaskTimeout>(slow.exception()));
  EXPECT_EQ(slow.report().worker_index, -1);
  EXPECT_TRUE(contains(next.report().task_name, "Ledger::append"));
  if constexpr (std::is_same_v<TypeParam, ThreadPoolExecutor>) {
    const int captured = 5;
    EXPECT_EQ(ledger.call([&](Ledger& self) { return self.append(captured); }).result(), 2);
  } else {
    EXPECT_TRUE(holds<ActorLost>(next.exception(), "timed out"));
  }
}

TYPED_TEST(Actors, StreamsFromAMemberInOrderWithItsCalls) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  for (const int entry : {1, 2, 3}) ledger.call<&Ledger::append>(entry);
  Stream<int> tens = ledger.stream<&Ledger::list>({.buffer_size = 1}, 10);
  const auto later = ledger.call<&Ledger::append>(4);
  std::vector<int> values;
  for (const int value : tens) values.push_back(value);
  EXPECT_EQ(values, (std::vector{10, 20, 30}));
  EXPECT_EQ(later.result(), 4);
  EXPECT_EQ(*ledger.stream<&Ledger::list>({.buffer_size = 1}, 7).begin(), 7);
  EXPECT_EQ(ledger.call<&Ledger::append>(5).result(), 5);
}

TYPED_TEST(IsolatedActors, ACrashFailsThatCallAndNoOtherRunsOnABlankObject) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  const Actor<Ledger> other = make_ledger(pool);
  const Gate gate = Gate::create();
  const Promise<int> never_set;
  ledger.call(wait_at, gate);
  const auto crash = ledger.call({.capture_output = true},
                                 [](Ledger& /*self*/) { std::perror("last words"), std::abort(); });
  std::vector<Future<int>> behind;
  for (const int entry : numbers(1000)) behind.push_back(ledger.call<&Ledger::append>(entry));
  behind.push_back(ledger.call<&Ledger::append>(after(never_set.future())));
  gate.open();
  EXPECT_TRUE(holds<WorkerCrashed>(crash.exception(), "last words"));
  EXPECT_FALSE(ledger.alive());
  behind.push_back(ledger.call<&Ledger::append>(1));
  for (const Future<int>& call : behind) ASSERT_TRUE(holds<ActorLost>(call.exception(), "SIGABRT"));
  EXPECT_EQ(other.call<&Ledger::append>(1).result(), 1);

  const Actor<Ledger> unborn = make_ledger(pool, "crashes");
  EXPECT_TRUE(holds<ActorLost>(unborn.call<&Ledger::entries>().exception(), "SIGABRT"));
  EXPECT_TRUE(holds<WorkerCrashed>(unborn.ready().exception(), "::Ledger crashed"));
  EXPECT_TRUE(holds<WorkerCrashed>(unborn.ready().exception(), "the constructor of "));
  EXPECT_TRUE(holds<ActorLost>(unborn.call<&Ledger::entries>().exception(), "its constructor"));
}

TYPED_TEST(IsolatedActors, ACallThatCannotCrossIsRefusedAndHarmsNothing) {
  TypeParam pool(1);
  const Actor<Ledger> ledger = make_ledger(pool);
  int local = 0;
  EXPECT_THROW(ledger.call([&](Ledger& /*self*/) { return ++local; }), SerializationError);
  EXPECT_THROW(ledger.call([](Ledger& self) { return &self; }), SerializationError);
  EXPECT_THROW(ledger.call([](Ledger& /*self*/, int& out) { out = 1; }, std::ref(local)), SerializationError);
  EXPECT_THROW(ledger.stream([&](Ledger& /*self*/, const Emitter<int>& out) { out.emit(local); }).begin(),
               SerializationError);
  EXPECT_EQ(ledger.call<&Ledger::append>(1).result(), 1);
}

}  // namespace
}  // namespace isopool::test
