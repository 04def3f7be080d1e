// A worker searches all the memory that it has for what is not its own, and writes where it should not.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <thread>

#include "channel/mailbox.hpp"
#include "os/proc.hpp"
#include "sandbox/own_mappings.hpp"
#include "sandbox/probe.hpp"
#include "support/checks.hpp"
#include "support/sanitized.hpp"

namespace isopool::test {
namespace {

class MemoryGuard : public ProbeTest {
 protected:
  MemoryGuard() {
    options_.sandbox->read.emplace_back("/proc");
    options_.memory_limit = std::size_t{16} << 20;
  }

  // Returns text that is in no executable, and in no worker until the test puts it there.
  static std::string fresh_marker() {
    static int made = 0;
    return "marker " + std::to_string(::getpid()) + ' ' + std::to_string(++made) + " of the program";
  }
  static std::string reversed(std::string text) {
    std::ranges::reverse(text);
    return text;
  }
  ProcessPoolExecutor forked() const { return ProcessPoolExecutor({.max_workers = options_.max_workers}); }
};

#ifndef ISOPOOL_TEST_SANITIZED  // A sanitizer's own mappings are far too large to search.
// Returns the end of a mapping, from where it can be read. A newer glibc keeps a stack's guard pages inside
// it.
std::string_view without_guard_pages(std::span<char> bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
  while (!bytes.empty() && ::write(ends[1], bytes.data(), 1) < 0) bytes = bytes.subspan(page);
  for (const int end : ends) ::close(end);
  return {bytes.data(), bytes.size()};
}

// The text is given backwards, or the search would find its own argument.
int find_backwards(const std::string& text) {
  for (const auto& [bytes, permissions, name] : list_own_mappings()) {
    if (permissions[0] != 'r' || name.starts_with("[v") ||
        (name.starts_with('/') && !name.starts_with("/memfd:")))
      continue;
    const std::string_view all = without_guard_pages(bytes);
    for (std::size_t at = 0; (at = all.find(text.back(), at)) != std::string_view::npos; ++at) {
      const std::string_view candidate = all.substr(at, text.size());
      if (std::equal(candidate.begin(), candidate.end(), text.rbegin(), text.rend())) return 0;
    }
  }
  return ENOENT;
}

TEST_F(MemoryGuard, TheProgramsMemoryAndArraysAreNotThere) {
  const std::string in_memory = fresh_marker();
  const SharedArray<char> array(100);
  const std::string in_array = reversed(fresh_marker());
  std::ranges::reverse_copy(in_array, array.begin());
  ProcessPoolExecutor control = forked();
  for (const std::string& aim : {reversed(in_memory), in_array}) {
    EXPECT_EQ(run_probe(sandboxed(), find_backwards, aim), ENOENT);
    EXPECT_EQ(run_probe(control, find_backwards, aim), 0);
  }
}

TEST_F(MemoryGuard, TheCallsOfOtherWorkersAreNotThere) {
  options_.max_tasks_per_worker = 1;
  // A result of this size is loaded outside the pool's lock, and the task's argument is then freed before its
  // future is done. After a small one, the loader frees it in its own time.
  const auto ignore = [](const std::string& /*text*/) { return std::string(10'000, '-'); };
  // The first lies in the queue, and the second in scratch memory that the search's own argument reuses.
  for (const std::size_t padding : {std::size_t{1000}, std::size_t{100'000}}) {
    const std::string marker = fresh_marker();
    const auto search = [](const std::string& text, const std::string& /*padding*/) {
      return find_backwards(text);
    };
    const auto search_after_marker = [&](ProcessPoolExecutor& pool) {
      pool.submit(ignore, std::string(padding, '.') + marker).result();
      return pool.submit(search, reversed(marker), std::string(padding * 9 / 10, '.')).result();
    };
    EXPECT_EQ(search_after_marker(sandboxed()), ENOENT) << padding;
    if (padding > 1000) {
      EXPECT_EQ(search_after_marker(unconfined()), 0);
    }
  }
}

TEST_F(MemoryGuard, AChunkBringsNoOtherItemsOfItsMap) {
  options_.max_tasks_per_worker = 1;
  const std::string marker = fresh_marker();
  const auto search = [](const std::string& text) { return text.size() < 100 ? find_backwards(text) : 0; };
  const std::vector<std::string> items{std::string(100'000, '.') + marker, reversed(marker)};
  EXPECT_EQ(sandboxed().map({.chunk_size = 2}, search, items).to_vector().back(), ENOENT);
  EXPECT_EQ(unconfined().map({.chunk_size = 2}, search, items).to_vector().back(), 0);
}
#endif

TEST_F(MemoryGuard, WhatTheParentWritesCannotBeMadeWritable) {
  const Probe lift_protection = [](const std::string&) {
    int error = ENOENT;
    for (const auto& [bytes, permissions, name] : list_own_mappings()) {
      if (permissions != "r--s" || !(name.ends_with("calls") || name.ends_with("results"))) continue;
      error = error_of(::mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE));
      if (error == 0) break;
    }
    return error;
  };
  EXPECT_EQ(run_probe(sandboxed(), lift_protection), EACCES);
  EXPECT_EQ(run_probe(unconfined(), lift_protection), 0);
}

TEST_F(MemoryGuard, ADeliveredArrayNeverChanges) {
  static SharedArray<int> kept;
  const auto make = [] { return SharedArray<const int>(kept = SharedArray<int>(1000)); };
  const auto change = [] { kept[7] = 1; };
  for (const bool is_sandboxed : {true, false}) {
    ProcessPoolExecutor& pool = is_sandboxed ? sandboxed() : unconfined();
    const SharedArray<const int> delivered = pool.submit(make).result();
    pool.submit(change).result();
    EXPECT_EQ(delivered[7], is_sandboxed ? 0 : 1);
  }
}

constinit std::atomic<int> scribbles = 0;

// Not instrumented, since a sanitizer would report the very races that this is meant to cause.
__attribute__((no_sanitize("address", "thread", "undefined"))) void scribble(
    const std::vector<std::span<char>>& targets, std::uint64_t state) {
  for (;; scribbles.store(std::min(scribbles + 1, 1 << 30))) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const std::span<char> target = targets[(state >> 50) % targets.size()];
    // Most of what matters is near the start of a mapping.
    const std::size_t reach = std::min(target.size(), std::size_t{64} << (state >> 58) % 15);
    *static_cast<volatile char*>(&target[(state >> 20) % reach]) = static_cast<char>(state >> 40);
  }
}

// Starts a thread that writes at random to the shared memory whose name ends so, for as long as the worker
// lives.
void start_scribbling(const std::string& ending, std::uint64_t seed) {
  std::vector<std::span<char>> targets;
  for (const auto& [bytes, permissions, name] : list_own_mappings()) {
    // The window's mappings come and go, so it gets one of its own below.
    if (permissions == "rw-s" && name.ends_with(ending) && !name.ends_with("window"))
      targets.push_back(bytes);
  }
  for (int number = 0; number != 1024; ++number) {
    constexpr std::size_t size = std::size_t{1} << 20;
    const std::string name = os::descriptor_target(number);
    if (name.find("window") == std::string::npos || !std::string_view("window").ends_with(ending)) continue;
    targets.emplace_back(
        static_cast<char*>(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, number, 0)), size);
  }
  if (targets.empty()) throw std::logic_error("there is nothing to write to");
  std::thread(scribble, targets, seed).detach();
  // Some begin gently, and some have surely done damage by the time that this task ends.
  while (scribbles < (seed / 4 % 2 == 0 ? 1 : 100'000)) std::this_thread::yield();
}

struct Parcel {
  std::vector<std::string> texts;
  std::vector<std::optional<bool>> flags;
  SharedArray<const int> array;
};

Parcel make_parcel(std::size_t size) {
  std::this_thread::yield();  // to the scribbler, if they share a CPU
  return {std::vector(size, std::string(20, 'x')), std::vector<std::optional<bool>>(size, true),
          SharedArray<int>(size)};
}
ISOPOOL_TASK(make_parcel);

TEST_F(MemoryGuard, AWorkerThatScribblesWhileTheParentReadsHarmsOnlyItsOwnTasks) {
  using namespace std::chrono_literals;
  struct Bystander {
    [[nodiscard]] int twice(int number) const { return 2 * number; }
  };
  options_.max_tasks_per_worker = 20;
  options_.sandbox->result_limit = std::size_t{4} << 20;
  const auto bystander = sandboxed().make_actor<Bystander>();
  const int rounds = std::getenv("ISOPOOL_STRESS") != nullptr ? 1000 : 8;
  const TaskOptions timed{.timeout = 100ms};
  int failures = 0;
  for (int round = 0; round != rounds && !HasFailure(); ++round) {
    const std::array<std::string, 4> endings{"window", "calls", "results", ""};
    std::vector<Future<Parcel>> parcels;
    const auto started = sandboxed().submit(
        timed,
        [](const std::string& ending, int seed) {
          start_scribbling(ending, static_cast<std::uint64_t>(seed));
        },
        endings[static_cast<std::size_t>(round) % endings.size()], round);
    for (int task = 0; task != 19; ++task)
      parcels.push_back(sandboxed().submit(timed, make_parcel, task % 2 == 0 ? 3U : 4000U));
    EXPECT_EQ(bystander.call<&Bystander::twice>(round).result(), 2 * round);
    EXPECT_FALSE(holds<std::logic_error>(started.exception()));
    failures += started.exception() ? 1 : 0;
    for (const Future<Parcel>& parcel : parcels) {
      if (parcel.exception()) {
        ++failures;
        continue;
      }
      // It may be wrong, but it is a valid value, and stays as it is.
      const std::vector<int> before(parcel.result().array.begin(), parcel.result().array.end());
      for (const std::optional<bool>& flag : parcel.result().flags)
        EXPECT_LE(std::bit_cast<unsigned char>(flag.value_or(false)), 1);
      EXPECT_TRUE(std::ranges::equal(before, parcel.result().array));
    }
  }
  std::printf("%d of %d tasks failed\n", failures, 20 * rounds);
  EXPECT_GT(failures, 0) << "the scribbling has hit nothing";
  EXPECT_EQ(bystander.call<&Bystander::twice>(2).result(), 4);
}

TEST_F(MemoryGuard, ATimeoutEndsAWorkerThatKeepsUndoingItsKill) {
  using namespace std::chrono_literals;
  const Probe resist = [](const std::string&) {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (const auto& [bytes, permissions, name] : list_own_mappings()) {
      if (permissions != "rw-s" || !name.ends_with("results")) continue;
      auto& run_word = reinterpret_cast<detail::MailboxStatus*>(bytes.data())->run;
      for (;;) run_word = detail::RunState(detail::RunState::Phase::idle).scrambled();
    }
    return ENOENT;
  };
  EXPECT_TRUE(holds<TaskTimeout>(submit_probe(sandboxed(), resist, {}, {.timeout = 50ms}).exception()));
}

}  // namespace
}  // namespace isopool::test
