#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

[[gnu::noinline]] int faulting_function(int signal) {
  // The use of the result keeps this frame from becoming a tail call.
  return std::raise(signal) + 1;
}
ISOPOOL_TASK(faulting_function);

int exit_with(int code) { std::_Exit(code); }
ISOPOOL_TASK(exit_with);

int crash_at_first(const Counter& attempts, int crashes) {
  const int attempt = attempts.increment();
  if (attempt <= crashes) std::abort();
  return attempt;
}
ISOPOOL_TASK(crash_at_first);

int process_id() { return ::getpid(); }
ISOPOOL_TASK(process_id);

int never_registered(int n) { return n - 1; }

struct UnregisteredError : std::out_of_range {
  using std::out_of_range::out_of_range;
};

struct Foreign {};

// Fails to be saved or loaded at one stage of its way there and back.
struct Fragile {
  static constexpr int save_argument = 0;
  static constexpr int load_argument = 1;
  static constexpr int save_result = 2;
  static constexpr int load_result = 3;

  int fails_at = -1;
  int stage = save_argument;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & fails_at & stage;
    if (Archive::is_loading::value) ++stage;
    if (stage == fails_at) throw std::runtime_error("too fragile");
  }
};

Fragile send_back(Fragile value) {
  value.stage = Fragile::save_result;
  return value;
}
ISOPOOL_TASK(send_back);

std::string remote_type_name(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const RemoteException& remote) {
    return std::string(remote.type_name());
  }
  return "nothing";
}

CONTRACT_SUITE(Isolation, IsolatingExecutors);

TYPED_TEST(Isolation, CrashCostsOneTask) {
  auto task = ScriptedSquare::create();
  task.aborts = 1'000;
  TypeParam pool(2);
  const BusyWorkers bystanders(pool, 1);
  std::vector<Future<int>> innocent;
  Future<int> guilty;
  for (const int n : numbers(40)) {
    innocent.push_back(pool.submit(task, n));
    if (n == 20) guilty = pool.submit(task, task.aborts);
  }
  EXPECT_TRUE(holds<WorkerCrashed>(guilty.exception()));
  EXPECT_EQ(results_of(innocent), squares(40));
  bystanders.release();
  EXPECT_EQ(results_of(bystanders.futures()), numbers(pool.max_workers() - 1));
  EXPECT_EQ(task.runs.value(), 41);
  EXPECT_EQ(pool.stats().crashes, 1U);
  EXPECT_EQ(pool.stats().failed, 1U);
}

TYPED_TEST(Isolation, CrashReportNamesTheTaskProcessSignalAndFunction) {
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  const int pid = pool.submit(process_id).result();
  const auto crash = caught_as<WorkerCrashed>(pool.submit(faulting_function, SIGSEGV).exception());
  EXPECT_EQ(crash.signal(), SIGSEGV);
  EXPECT_EQ(crash.pid(), pid);
  EXPECT_TRUE(contains(crash.task_name(), "faulting_function"));
  EXPECT_TRUE(contains(crash.what(), "faulting_function"));
  EXPECT_TRUE(contains(crash.what(), std::to_string(pid)));
  EXPECT_TRUE(contains(crash.stack_trace(), "faulting_function"));
}

TYPED_TEST(Isolation, ExitIsReportedWithItsCode) {
  TypeParam pool(1);
  const auto crash = caught_as<WorkerCrashed>(pool.submit(exit_with, 42).exception());
  EXPECT_EQ(crash.signal(), 0);
  EXPECT_EQ(crash.exit_code(), 42);
}

TYPED_TEST(Isolation, CrashCostsOneMapItemWhereverItIsInAChunk) {
  TypeParam pool(2);
  for (const int guilty : {0, 14, 29}) {
    auto task = ScriptedSquare::create();
    task.aborts = guilty;
    const ItemErrors errors =
        errors_among_squares(pool.map(MapOptions{.chunk_size = 10}, task, numbers(30)), 30);
    ASSERT_EQ(errors.size(), 1U);
    EXPECT_TRUE(holds<WorkerCrashed>(errors.at(static_cast<std::size_t>(guilty))));
    EXPECT_EQ(task.runs.value(), 30);
  }
}

TYPED_TEST(Isolation, RetriesAreFurtherAttemptsAfterADeath) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(TaskOptions{.retries = 2}, crash_at_first, Counter::create(), 2).result(), 3);
  EXPECT_EQ(pool.stats().retries, 2U);
  EXPECT_EQ(pool.stats().crashes, 2U);
  EXPECT_EQ(pool.stats().failed, 0U);

  const auto attempts = Counter::create();
  EXPECT_TRUE(
      holds<WorkerCrashed>(pool.submit(TaskOptions{.retries = 1}, crash_at_first, attempts, 5).exception()));
  EXPECT_EQ(attempts.value(), 2);
}

TYPED_TEST(Isolation, EachMapItemHasItsOwnRetries) {
  auto task = ScriptedSquare::create();
  task.aborts = 2;
  task.aborts_once = 6;
  TypeParam pool(1);
  const MapOptions options{.task = {.retries = 1}, .chunk_size = 10};
  const ItemErrors errors = errors_among_squares(pool.map(options, task, numbers(10)), 10);
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_TRUE(holds<WorkerCrashed>(errors.at(2)));
  EXPECT_EQ(task.runs.value(), 12);
}

TYPED_TEST(Isolation, TimeoutEndsATaskThatIgnoresStopRequests) {
  TypeParam pool(1);
  const Future<int> future = pool.submit(TaskOptions{.timeout = 30ms}, hold, Gate::create(), 0);
  EXPECT_TRUE(holds<TaskTimeout>(future.exception(patience / 2)));
  EXPECT_EQ(pool.submit(square, 3).result(), 9);
}

TYPED_TEST(Isolation, KilledWorkerIsGoneWhenTheFutureIsDone) {
  const auto gate = Gate::create();
  TypeParam pool(1);
  const BusyWorkers others(pool, 1);
  const int pid = pool.submit(process_id).result();
  Future<int> future = pool.submit(hold, gate, 0);
  gate.wait_for_arrivals(1);
  EXPECT_TRUE(future.kill());
  EXPECT_THROW((void)future.result(patience / 2), CancelledError);
  EXPECT_FALSE(std::filesystem::exists("/proc/" + std::to_string(pid)));
  EXPECT_NE(pool.submit(process_id).result(), pid);
}

TYPED_TEST(Isolation, UnregisteredFunctionIsRefusedWithTheFix) {
  TypeParam pool(1);
  EXPECT_TRUE(holds<UnregisteredTask>(thrown_by([&] { pool.submit(never_registered, 1); }), "ISOPOOL_TASK"));
  EXPECT_THROW((void)pool.map(never_registered, numbers(3)), UnregisteredTask);
  EXPECT_EQ(pool.stats().submitted, 0U);
}

TYPED_TEST(Isolation, UnregisteredExceptionArrivesAsItsNearestStandardBase) {
  TypeParam pool(1);
  const std::exception_ptr error = pool.submit([] { throw UnregisteredError("off the end"); }).exception();
  EXPECT_STREQ(caught_as<std::out_of_range>(error).what(), "off the end");
  EXPECT_TRUE(holds<std::exception>(error, "off the end"));
  EXPECT_TRUE(contains(remote_type_name(error), "::UnregisteredError"));
}

TYPED_TEST(Isolation, ExceptionWithNoStandardBaseArrivesAsError) {
  TypeParam pool(1);
  const std::exception_ptr error = pool.submit([] { throw Foreign(); }).exception();
  EXPECT_TRUE(holds<Error>(error));
  EXPECT_TRUE(contains(remote_type_name(error), "::Foreign"));
}

TYPED_TEST(Isolation, SerializationErrorFailsOnlyItsFuture) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(1);
  for (const int stage :
       {Fragile::save_argument, Fragile::load_argument, Fragile::save_result, Fragile::load_result}) {
    const Future<Fragile> future = pool.submit(send_back, Fragile{.fails_at = stage});
    EXPECT_TRUE(holds<SerializationError>(future.exception(), "too fragile")) << "stage " << stage;
    EXPECT_EQ(pool.submit(send_back, Fragile{}).result().stage, Fragile::load_result);
  }
  EXPECT_EQ(pool.stats().crashes, 0U);
}

TYPED_TEST(Isolation, SerializationErrorCostsOneMapItem) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(1);
  for (const int stage :
       {Fragile::save_argument, Fragile::load_argument, Fragile::save_result, Fragile::load_result}) {
    const std::vector<Fragile> items{{}, {.fails_at = stage}, {}};
    std::string pattern;
    for (auto&& outcome : pool.map(MapOptions{.chunk_size = 3}, send_back, items).outcomes()) {
      pattern += outcome.ok() ? 'v' : holds<SerializationError>(outcome.exception()) ? 's' : '?';
    }
    EXPECT_EQ(pattern, "vsv") << "stage " << stage;
  }
}

}  // namespace
}  // namespace isopool::test
