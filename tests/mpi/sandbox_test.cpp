// Each rank confines its own workers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/ptrace.h>

#include <filesystem>
#include <fstream>
#include <isopool/mpi_pool_executor.hpp>
#include <numeric>
#include <string>
#include <vector>

#include "support/gate.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string read_word(const Gate& gate, const std::string& path) {
  gate.pass();
  std::string word = "refused";
  std::ifstream(path) >> word;
  return word;
}
ISOPOOL_TASK(read_word);

std::string trace_self(const Gate& gate, const std::string& /*unused*/) {
  gate.pass();
  return std::to_string(::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr));
}
ISOPOOL_TASK(trace_self);

std::string read_variable(const Gate& gate, const std::string& name) {
  gate.pass();
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? value : "unset";
}
ISOPOOL_TASK(read_variable);

long add_up(const SharedArray<const int>& numbers, const std::string& padding) {
  return std::reduce(numbers.begin(), numbers.end(), std::ssize(padding));
}
ISOPOOL_TASK(add_up);

class SandboxedRanks : public testing::Test {
 protected:
  /// Gates are files in the scratch folder.
  static Sandbox with_gates(Sandbox sandbox = {}) {
    sandbox.write = {std::filesystem::path(scratch_path()).parent_path()};
    return sandbox;
  }

  template <class Task>
  static std::vector<Future<std::string>> on_every_rank(MpiPoolExecutor& pool, Task task,
                                                        const std::string& argument) {
    const auto gate = Gate::create();
    std::vector<Future<std::string>> futures(static_cast<std::size_t>(pool.max_workers()));
    for (auto& future : futures) future = pool.submit(task, gate, argument);
    gate.wait_for_arrivals(pool.max_workers());
    gate.open();
    return futures;
  }

  template <class Task>
  static std::vector<std::string> results_of_ranks(std::optional<Sandbox> sandbox, Task task,
                                                   const std::string& argument) {
    MpiPoolExecutor pool({.max_workers = 1, .sandbox = std::move(sandbox)});
    std::vector<std::string> results;
    for (const auto& future : on_every_rank(pool, task, argument)) results.push_back(future.result());
    return results;
  }
};

TEST_F(SandboxedRanks, WorkersReadOnlyTheirPaths) {
  const std::string file = std::filesystem::path(scratch_path()).parent_path().string() + "-outside";
  std::ofstream(file) << "secret";
  EXPECT_THAT(results_of_ranks(std::nullopt, read_word, file), Each("secret"));
  EXPECT_THAT(results_of_ranks(with_gates(), read_word, file), Each("refused"));
  EXPECT_THAT(results_of_ranks(with_gates({.read = {file}}), read_word, file), Each("secret"));
  std::filesystem::remove(file);
}

TEST_F(SandboxedRanks, WorkersGetTheChosenEnvironment) {
  EXPECT_THAT(results_of_ranks(with_gates({.environment = {"COLOUR=red"}}), read_variable, "COLOUR"),
              Each("red"));
  EXPECT_THAT(results_of_ranks(with_gates(), read_variable, "PATH"), Each("unset"));
}

TEST_F(SandboxedRanks, ViolationKeepsItsTypeAndNamesItsRank) {
  MpiPoolExecutor pool({.max_workers = 1, .sandbox = with_gates()});
  for (const auto& future : on_every_rank(pool, trace_self, "")) {
    EXPECT_THAT([&] { future.result(); },
                ThrowsMessage<SandboxViolation>(AllOf(HasSubstr("ptrace"), HasSubstr(", on rank "))));
  }
}

TEST_F(SandboxedRanks, MissingPathReachesTheConstructor) {
  const std::string missing = scratch_path();
  EXPECT_THAT([&] { MpiPoolExecutor({.sandbox = Sandbox{.read = {missing}}}); },
              ThrowsMessage<std::system_error>(AllOf(HasSubstr(missing), HasSubstr(", on rank "))));
}

TEST_F(SandboxedRanks, EachItemGetsItsOwnArray) {
  MpiPoolExecutor pool({.max_workers = 1, .sandbox = Sandbox{}});
  // A long excerpt keeps its offsets, and a short one is moved to the front.
  for (const std::size_t padding : {0U, 40'000U}) {
    std::vector<SharedArray<const int>> arrays;
    for (int i = 0; i != 30; ++i) {
      const SharedArray<int> array(2);
      array[0] = i;
      arrays.emplace_back(array);
    }
    const std::vector<std::string> paddings(arrays.size(), std::string(padding, 'x'));
    auto expected = static_cast<long>(padding);
    for (const long sum : pool.map({.chunk_size = 3}, add_up, arrays, paddings)) EXPECT_EQ(sum, expected++);
  }
}

TEST_F(SandboxedRanks, ResultLimitHoldsForAllThatAWorkerSends) {
  MpiPoolExecutor pool({.max_workers = 1, .sandbox = Sandbox{.result_limit = 2 << 20}});
  const auto names_the_limit = ThrowsMessage<SerializationError>(HasSubstr("result_limit"));
  const HostFunction<void(std::string)> take([](const std::string& /*text*/) {});
  for (int i = 0; i != 2 * pool.max_workers(); ++i) {
    EXPECT_THAT([&] { pool.submit([] { return std::string(3 << 20, 'x'); }).result(); }, names_the_limit);
    EXPECT_THAT(
        [&] { pool.submit([] { return SharedArray<const char>(SharedArray<char>(3 << 20)); }).result(); },
        names_the_limit);
    // This one is small on its way, and large only once it is loaded.
    EXPECT_THAT([&] { pool.submit([] { return std::vector<std::string>(100'000); }).result(); },
                names_the_limit);
    EXPECT_THAT(
        [&] {
          pool.submit([](const HostFunction<void(std::string)>& host) { host(std::string(3 << 20, 'x')); },
                      take)
              .result();
        },
        names_the_limit);
  }
}

}  // namespace
}  // namespace isopool::test
