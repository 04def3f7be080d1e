// What tasks write reaches the place that it was meant for.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cwchar>
#include <iostream>
#include <ranges>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"

namespace faults {
namespace {

using Output = FaultTest;

TEST_F(Output, WideStreamsAreFlushedBeforeTheNextItemCrashes) {
  const auto print_or_crash = [](bool crashes) {
    std::ios::sync_with_stdio(false);
    answer_or_crash(0, crashes);
    std::wcout << L"wide\n";
  };
  EXPECT_EQ(written_to(STDOUT_FILENO,
                       [&] {
                         ProcessPool pool(1);
                         auto results =
                             pool.map({.chunk_size = 3}, print_or_crash, std::vector{false, false, true});
                         EXPECT_THROW(results.wait(), isopool::WorkerCrashed);
                       }),
            "wide\nwide\n");
}

TEST_F(Output, TheFirstOutputAmidAChunkIsFlushedBeforeALaterItemCrashes) {
  const auto print_or_crash = [](int item, bool is_wide, bool has_own_buffer) {
    static std::array<char, 4096> buffer;
    if (item == 0 && has_own_buffer)
      static_cast<void>(std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size()));
    answer_or_crash(0, item == 8);
    if (item == 4) static_cast<void>(is_wide ? std::fputws(L"x", stdout) : std::fputs("x", stdout));
  };
  for (const bool is_wide : {false, true}) {
    for (const bool has_own_buffer : {false, true}) {
      const auto run = [&] {
        // Unlike a forked worker's, its standard output is neither narrow nor wide yet.
        isopool::ProcessPoolExecutor pool({.max_workers = 1, .start_method = isopool::StartMethod::spawn});
        auto results = pool.map({.chunk_size = 10}, print_or_crash, std::views::iota(0, 10),
                                isopool::broadcast(is_wide), isopool::broadcast(has_own_buffer));
        EXPECT_THROW(results.wait(), isopool::WorkerCrashed);
      };
      EXPECT_EQ(written_to(STDOUT_FILENO, run), "x") << is_wide << has_own_buffer;
    }
  }
}

TEST_F(Output, AFileIsFlushedBeforeALaterItemCrashes) {
  const auto log_or_crash = [](int item) {
    static FILE* const log = fdopen(dup(STDERR_FILENO), "w");
    answer_or_crash(0, item == 6);
    return std::fprintf(log, "%d", item);
  };
  EXPECT_EQ(written_to(STDERR_FILENO,
                       [&] {
                         ProcessPool pool(1);
                         auto results = pool.map({.chunk_size = 7}, log_or_crash, std::views::iota(0, 7));
                         EXPECT_THROW(results.wait(), isopool::WorkerCrashed);
                       }),
            "012345");
}

/// Ways to get a buffered stream amid a chunk, which change little that the worker watches.
enum class Opening : std::uint8_t { at_closed_address, by_adding_a_buffer, by_reopening_stderr };

FILE* open_at_item_3(Opening how, int item) {
  static FILE* file = nullptr;
  static std::array<char, 4096> buffer;
  if (item == 0 && how == Opening::at_closed_address) file = std::fopen("/dev/null", "r");
  if (item == 0 && how == Opening::by_adding_a_buffer) {
    file = fdopen(dup(STDERR_FILENO), "w");
    static_cast<void>(std::setvbuf(file, nullptr, _IONBF, 0));
  }
  if (item != 3) return file;
  if (how == Opening::at_closed_address) {
    static_cast<void>(std::fclose(file));
    file = fdopen(dup(STDERR_FILENO), "w");
  } else if (how == Opening::by_adding_a_buffer) {
    static_cast<void>(std::setvbuf(file, buffer.data(), _IOFBF, buffer.size()));
  } else {
    file = std::freopen(nullptr, "a", stderr);
  }
  return file;
}

TEST_F(Output, AFileThatAppearsAmidAChunkIsFlushedHoweverItCame) {
  const auto log_or_crash = [](int item, Opening how) {
    FILE* const file = open_at_item_3(how, item);
    answer_or_crash(0, item == 6);
    return item < 3 ? 0 : std::fprintf(file, "%d", item);
  };
  for (const Opening how :
       {Opening::at_closed_address, Opening::by_adding_a_buffer, Opening::by_reopening_stderr}) {
    const auto run = [&] {
      // It inherits no stream that is being written.
      isopool::ProcessPoolExecutor pool({.max_workers = 1, .start_method = isopool::StartMethod::spawn});
      auto results =
          pool.map({.chunk_size = 8}, log_or_crash, std::views::iota(0, 8), isopool::broadcast(how));
      EXPECT_THROW(results.wait(), isopool::WorkerCrashed);
    };
    EXPECT_EQ(written_to(STDERR_FILENO, run), "345") << static_cast<int>(how);
  }
}

TEST_F(Output, ALoggerMadeDuringACaptureFollowsTheStream) {
  const auto log = [](int line) {
    static const int copy = dup(STDERR_FILENO);
    dprintf(copy, "%d\n", line);
  };
  EXPECT_EQ(
      written_to(STDERR_FILENO,
                 [&] {
                   ProcessPool pool(1);
                   EXPECT_EQ(pool.submit({.capture_output = true}, log, 1).report().error_output, "1\n");
                   pool.submit(log, 2).result();
                   EXPECT_EQ(pool.submit({.capture_output = true}, log, 3).report().error_output, "3\n");
                   pool.submit(log, 4).result();
                 }),
      "2\n4\n");
}

TEST_F(Output, AStandardStreamThatClosesOnExecIsStillTheWorkers) {
  const auto print = [] {
    std::cout << "working\n";
    return fcntl(STDOUT_FILENO, F_GETFD);
  };
  EXPECT_EQ(written_to(STDOUT_FILENO,
                       [&] {
                         fcntl(STDOUT_FILENO, F_SETFD, FD_CLOEXEC);
                         EXPECT_EQ(ProcessPool(1).submit(print).result(), FD_CLOEXEC);
                       }),
            "working\n");
}

TEST_F(Output, NoFileOfATaskTakesThePlaceOfAClosedStandardStream) {
  const auto print_beside_file = [] {
    const ScratchFile data;
    std::cout << "working" << std::flush;
    return data.text();
  };
  in_host_process([&] {
    const int saved = dup(STDOUT_FILENO);
    close(STDOUT_FILENO);
    const std::string text = ProcessPool(1).submit(print_beside_file).result();
    dup2(saved, STDOUT_FILENO);
    close(saved);
    EXPECT_EQ(text, "");
  });
}

}  // namespace
}  // namespace faults
