// The C and C++ runtimes have locks that a fork leaves held. No worker may inherit one from isopool's own
// code.

#include <link.h>
#include <unistd.h>

#include <clocale>
#include <cstdint>
#include <sstream>
#include <system_error>
#include <thread>

#include "kit/fault_test.hpp"
#include "support/odd_locale.hpp"

namespace faults {
namespace {

struct Archived {
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
  int value = 0;
};

struct OwnCategory final : std::error_category {
  [[nodiscard]] const char* name() const noexcept override { return "own"; }
  [[nodiscard]] std::string message(int /*value*/) const override { return "own error"; }
};
const OwnCategory own_category;

int take_the_runtimes_locks() {
  const std::ostringstream stream;
  static_cast<void>(std::setlocale(LC_ALL, "C"));
  return dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return 1; }, nullptr);
}

class RuntimeLocks : public FaultTest {
 protected:
  // Makes pool after pool while another thread keeps an older one busy.
  static void expect_none_inherited_during(const std::function<void(ProcessPool&)>& activity) {
#ifdef ISOPOOL_TEST_SANITIZED
    constexpr int pools = 5;
#else
    constexpr int pools = 150;
#endif
    in_host_process([&] {
      const isopool::test::OddLocale locale;  // with any but the classic one, making a stream takes a lock
      ProcessPool older(1);
      const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) activity(older);
      });
      for (int made = 0; made < pools; ++made) {
        ProcessPool pool(1);
        ASSERT_EQ(outcome(pool.submit(TaskOptions{.timeout = 10s}, [] { return take_the_runtimes_locks(); })),
                  "1")
            << "in pool " << made;
      }
    });
  }

  static void run_many(ProcessPool& pool, auto task) {
    for (const auto& result : pool.map(task, first_ids(2000)).outcomes()) static_cast<void>(result);
  }
};

TEST_F(RuntimeLocks, NoneIsInheritedWhileArchivesAreLoaded) {
  expect_none_inherited_during(
      [](ProcessPool& pool) { run_many(pool, [](int id) { return Archived{id}; }); });
}

TEST_F(RuntimeLocks, NoneIsInheritedWhileSystemErrorsAreLoaded) {
  expect_none_inherited_during([](ProcessPool& pool) {
    run_many(pool, [](int) -> int { throw std::system_error(ENOENT, std::generic_category(), "open"); });
  });
}

TEST_F(RuntimeLocks, NoneIsInheritedWhileErrorCategoriesAreLookedUp) {
  expect_none_inherited_during([](ProcessPool& pool) {
    run_many(pool, [](int) -> int { throw std::system_error(1, own_category); });
  });
}

TEST_F(RuntimeLocks, NoneIsInheritedWhileIsopoolReportsALimit) {
  expect_none_inherited_during(
      [](ProcessPool&) { EXPECT_THROW(isopool::SharedArray<int>(SIZE_MAX), std::system_error); });
}

TEST_F(RuntimeLocks, UnwinderIsSetUpBeforeTheFork) {
  in_host_process([] {
    execl(ISOPOOL_FIRST_THROW_PROGRAM, ISOPOOL_FIRST_THROW_PROGRAM, nullptr);
    FAIL() << "cannot run " ISOPOOL_FIRST_THROW_PROGRAM;
  });
}

TEST_F(RuntimeLocks, MessagesDoNotDependOnTheGlobalLocale) {
  const isopool::test::OddLocale locale;
  ProcessPool pool(1);
  const IntFuture overrun = pool.submit(TaskOptions{.timeout = 12500us}, spin_with_signals_blocked);
  EXPECT_TRUE(contains(message_of(overrun.exception()), "timeout of 12.5 ms"));

  // No debug information covers an address in the first page.
  const isopool::WorkerCrashed crash("", std::make_shared<const isopool::detail::CrashReport>(
                                             isopool::detail::CrashReport{.addresses = {0xabc}}));
  EXPECT_EQ(crash.stack_trace(), "#0 ?? at 0xabc\n");
}

}  // namespace
}  // namespace faults
