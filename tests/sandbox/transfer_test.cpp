// How data gets into a sandboxed worker and out again, and which worker gets a task.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "sandbox/probe.hpp"
#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/sanitized.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

using SandboxedTransfer = ProbeTest;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

std::string read_some(const FileDescriptor& file) {
  std::string text(100, 0);
  text.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), 0), 0)));
  return text;
}
ISOPOOL_TASK(read_some);

TEST_F(SandboxedTransfer, ADescriptorGivesAFileThatNoPathDoes) {
  std::vector<FileDescriptor> files;
  for (const std::string name : {"one", "two", "three"}) {
    write_file(hidden_ + '/' + name, name);
    files.emplace_back(::open((hidden_ + '/' + name).c_str(), O_RDONLY | O_CLOEXEC));
  }
  EXPECT_EQ(sandboxed().submit(read_some, files[1]).result(), "two");
  EXPECT_EQ(sandboxed().map(read_some, files).to_vector(), (std::vector<std::string>{"one", "two", "three"}));

  using Open = HostFunction<FileDescriptor(std::size_t)>;
  const auto ask_often = [](const Open& open) {
    std::string last;
    for (std::size_t i = 0; i != 300; ++i) last = read_some(open(i % 3));
    return last;
  };
  EXPECT_EQ(sandboxed().submit(ask_often, Open([&](std::size_t index) { return files.at(index); })).result(),
            "three");
}

TEST_F(SandboxedTransfer, AnInitializerGetsItsArguments) {
  static std::string loaded;
  struct Load {
    void operator()() const { loaded = read_some(file) + std::to_string(table[1]) + text.back(); }
    FileDescriptor file;
    SharedArray<const int> table;
    std::string text;
  };
  write_file(hidden_ + "/model", "model");
  const SharedArray<int> table(2);
  table[1] = 7;
  options_.initializer = Load{FileDescriptor(::open((hidden_ + "/model").c_str(), O_RDONLY | O_CLOEXEC)),
                              table, std::string(100'000, 'x')};
  options_.max_tasks_per_worker = 1;
  for (int worker = 0; worker != 2; ++worker)
    EXPECT_EQ(sandboxed().submit([] { return loaded; }).result(), "model7x");
}

TEST_F(SandboxedTransfer, EachCallOrMapSeesAnArrayAsItIsThen) {
  const SharedArray<int> array(mebibyte);
  const SharedArray<const int> view = array;
  const auto first = [](const SharedArray<const int>& given) { return given[0]; };
  for (int value = 1; value != 4; ++value) {
    array[0] = value;
    EXPECT_EQ(sandboxed().submit(first, view).result(), value);
    EXPECT_EQ(sandboxed().map({.chunk_size = 1}, first, std::vector(20, view)).to_vector(),
              std::vector(20, value));
  }
}

TEST_F(SandboxedTransfer, RunWritesBackOnlyTheElementsThatItsTaskHasChanged) {
  const SharedArray<int> array(20);
  const HostFunction<void()> change_another([&] { array[3] = 1; });
  const auto change = [](const SharedArray<int>& own, const HostFunction<void()>& meanwhile) {
    own[11] = 2;
    meanwhile();
  };
  sandboxed().run(change, array, change_another);
  EXPECT_EQ(std::pair(array[3], array[11]), std::pair(1, 2));
}

#ifndef ISOPOOL_TEST_SANITIZED  // A sanitizer's allocator needs more than these limits.
TEST_F(SandboxedTransfer, MoreThanAWindowfulGoesThroughOneWorker) {
  options_.memory_limit = 64 * mebibyte;
  const auto echo = [](const std::string& text) { return text; };
  std::vector<std::string> sent;
  for (std::size_t i = 0; i != 12; ++i) sent.emplace_back((9 + i % 4) * mebibyte, static_cast<char>('a' + i));
  std::vector<Future<std::string>> futures;
  futures.reserve(sent.size());
  for (const std::string& text : sent) futures.push_back(sandboxed().submit(echo, text));
  for (std::size_t i = 0; i != sent.size(); ++i) EXPECT_TRUE(futures[i].take() == sent[i]) << i;
}

TEST_F(SandboxedTransfer, WhatDoesNotFitTheMemoryLimitFailsAlone) {
  options_.memory_limit = 16 * mebibyte;
  const auto size = [](const SharedArray<const char>& given) { return given.size(); };
  EXPECT_TRUE(holds<MemoryLimitExceeded>(
      sandboxed().submit(size, SharedArray<const char>(SharedArray<char>(17 * mebibyte))).exception()));
  EXPECT_TRUE(holds<MemoryLimitExceeded>(
      sandboxed().submit([] { return SharedArray<char>(17 * mebibyte).size(); }).exception()));
  EXPECT_EQ(sandboxed().submit(size, SharedArray<const char>(SharedArray<char>(15 * mebibyte))).result(),
            15 * mebibyte);
}
#endif

TEST_F(SandboxedTransfer, ALongTaskHoldsUpNoOther) {
  options_.max_workers = 2;
  options_.sandbox->write = {std::filesystem::path(writable_).parent_path()};  // the gate is there
  const Gate gate = Gate::create();
  const auto pass_if = [](const Gate& own, bool waits) {
    if (waits) own.pass();
  };
  std::vector<Future<void>> quick;

  quick.reserve(1000);
  for (int task = 0; task != 500; ++task) quick.push_back(sandboxed().submit(pass_if, gate, false));
  const Future<void> slow = sandboxed().submit(pass_if, gate, true);
  for (int task = 0; task != 500; ++task) quick.push_back(sandboxed().submit(pass_if, gate, false));
  EXPECT_TRUE(wait(quick, patience).not_done.empty());
  gate.open();
  slow.result();
}

TEST_F(SandboxedTransfer, EachItemOfAMapCanHaveAFreshWorker) {
  options_.max_workers = 2;
  options_.max_tasks_per_worker = 1;
  const auto pids =
      sandboxed().map({.chunk_size = 8}, [](int) { return ::getpid(); }, std::views::iota(0, 20)).to_vector();
  EXPECT_EQ(std::set(pids.begin(), pids.end()).size(), 20U);
}

}  // namespace
}  // namespace isopool::test
