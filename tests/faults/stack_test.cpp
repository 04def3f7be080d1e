// How much stack a task gets when the pool does not say, or shares its fork server.

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>

#include "kit/fault_test.hpp"
#include "kit/processes.hpp"
#include "support/stack.hpp"

namespace faults {
namespace {

template <class Pool>
class DefaultStack : public FaultTest {};
TYPED_TEST_SUITE(DefaultStack, BothPools, );

TYPED_TEST(DefaultStack, IsLargeWithoutALimit) {
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  if (limit.rlim_max != RLIM_INFINITY) GTEST_SKIP() << "the stack has a hard limit";
  in_host_process([&] {
    ASSERT_EQ(setrlimit(RLIMIT_STACK, &unlimited), 0);
    EXPECT_GE(TypeParam(1).submit([] { return isopool::test::stack_left(); }).result(), 256 * mebibyte);
  });
}

TYPED_TEST(DefaultStack, IsNotEatenByThreadLocalStorage) {
  const auto task = [] {
    thread_local std::array<volatile char, mebibyte / 2> large{};
    large.back() = 1;
    return isopool::test::stack_left();
  };
  EXPECT_GE(TypeParam(1).submit(task).result(), 8 * mebibyte);
}

class SharedServer : public FaultTest {};

TEST_F(SharedServer, HasOneThreadForEachStackSize) {
  const auto stack_left = [] { return isopool::test::stack_left(); };
  isopool::ForkServer server;
  const isopool::PoolOptions small{.max_workers = 1, .fork_server = &server, .stack_size = 2 * mebibyte};
  isopool::PoolOptions large = small;
  large.stack_size = 32 * mebibyte;
  ProcessPool first_small(small);
  ProcessPool first_large(large);
  const pid_t server_pid = parent_of(first_small.worker_pids().at(0));
  const std::string threads = status_field(server_pid, "Threads");

  ProcessPool second_small(small);
  ProcessPool second_large(large);
  EXPECT_EQ(status_field(server_pid, "Threads"), threads);
  EXPECT_LT(second_small.submit(stack_left).result(), 32 * mebibyte);
  EXPECT_GE(second_large.submit(stack_left).result(), 32 * mebibyte);
}

TEST_F(SharedServer, WorkersOutliveThePoolThatCameFirst) {
  isopool::ForkServer server;
  const isopool::PoolOptions options{.max_workers = 1, .fork_server = &server};
  std::optional<ProcessPool> first(options);
  ProcessPool second(options);
  const pid_t worker = second.worker_pids().at(0);
  first.reset();
  ProcessPool(options).shutdown();  // by now the server has seen the first go
  EXPECT_EQ(second.submit([] { return getpid(); }).result(), worker);
}

}  // namespace
}  // namespace faults
