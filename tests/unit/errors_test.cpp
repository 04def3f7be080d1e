#include <gtest/gtest.h>

#include <csignal>
#include <isopool/isopool.hpp>
#include <stdexcept>
#include <type_traits>

#include "support/checks.hpp"

namespace isopool::test {
namespace {

template <class... E>
void expect_errors_made_from_a_message() {
  static_assert((std::is_convertible_v<E*, Error*> && ...));
  static_assert((std::is_nothrow_copy_constructible_v<E> && ...));
  for (const std::exception_ptr& error : {std::make_exception_ptr(E("made up"))...}) {
    EXPECT_STREQ(caught_as<std::runtime_error>(error).what(), "made up");
  }
}

TEST(Errors, AreRuntimeErrorsMadeFromAMessage) {
  expect_errors_made_from_a_message<Error, TaskTimeout, MemoryLimitExceeded, CancelledError, TimeoutError,
                                    InvalidStateError, SerializationError, UnregisteredTask, ShutdownError,
                                    BrokenExecutor>();
}

// A handler for "not ready yet" must not swallow "the task overran", nor the reverse.
static_assert(!std::is_base_of_v<TimeoutError, TaskTimeout> && !std::is_base_of_v<TaskTimeout, TimeoutError>);
static_assert(!std::is_base_of_v<std::exception, RemoteException>);

TEST(Errors, CrashCanBeFaked) {
  const WorkerCrashed signalled("made up", SIGSEGV);
  EXPECT_TRUE(holds<Error>(std::make_exception_ptr(signalled), "made up"));
  EXPECT_EQ(signalled.signal(), SIGSEGV);
  EXPECT_EQ(signalled.exit_code(), 0);
  EXPECT_TRUE(signalled.stack_trace().empty());
  EXPECT_EQ(WorkerCrashed("made up", 0, 3).exit_code(), 3);
}

TEST(Errors, WorkerIdentityIsRefusedOutsideATask) {
  EXPECT_FALSE(this_task::stop_requested());
  EXPECT_THROW((void)this_task::worker_index(), InvalidStateError);
  EXPECT_THROW((void)this_task::worker_serial(), InvalidStateError);
}

}  // namespace
}  // namespace isopool::test
