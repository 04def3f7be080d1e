#include <isopool/progress.hpp>

#include <fcntl.h>
#include <pty.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <isopool/isopool.hpp>

namespace isopool::test {
namespace {

using testing::MatchesRegex;

// Runs `action` with `writing` as standard error, then closes both ends and returns what was written.
std::string stderr_through(int reading, int writing, const std::function<void()>& action) {
  const int original = ::dup(STDERR_FILENO);
  ::dup2(writing, STDERR_FILENO);
  ::close(writing);
  action();
  ::dup2(original, STDERR_FILENO);
  ::close(original);

  std::string text;
  for (char next = 0; ::read(reading, &next, 1) == 1;) text += next;
  ::close(reading);
  return text;
}

std::string in_a_log(const std::function<void()>& action) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) throw std::runtime_error("no pipe");
  return stderr_through(ends[0], ends[1], action);
}

std::string on_a_terminal(unsigned short columns, const std::vector<Progress>& updates,
                          const char* type = "xterm") {
  termios raw{};
  ::cfmakeraw(&raw);
  const winsize size{.ws_row = 24, .ws_col = columns, .ws_xpixel = 0, .ws_ypixel = 0};
  int screen = -1;
  int program = -1;
  if (::openpty(&screen, &program, nullptr, &raw, &size) != 0) throw std::runtime_error("no pseudo-terminal");
  ::setenv("TERM", type, 1);
  return stderr_through(screen, program, [&] {
    const auto bar = progress_bar();
    for (const Progress& update : updates) bar(update);
  });
}

TEST(ProgressBar, RedrawsOneLineAndEndsItOnce) {
  EXPECT_THAT(on_a_terminal(75, {{0, 0, 8}, {2, 1, 8}, {8, 1, 8}, {8, 1, 8}}),
              MatchesRegex("\r\\[-{20}] 0/8\x1b\\[K"
                           "\r\\[#{5}-{15}] 2/8, 1 failed, [0-9.]+s left, [0-9.]+[kM]?/(s|min)\x1b\\[K"
                           "\r\\[#{20}] 8/8, 1 failed, took [0-9.]+s, [0-9.]+[kM]?/(s|min)\x1b\\[K\n"));
}

TEST(ProgressBar, NeverWrapsAtAnyWidth) {
  const std::string controls = "\r\x1b[K\n";
  for (unsigned short columns = 1; columns <= 130; ++columns) {
    const std::string text = on_a_terminal(columns, {{123'456'789, 1'234'567, 999'999'999'999}});
    EXPECT_LT(text.size() - controls.size(), columns) << text;
  }
}

TEST(ProgressBar, NarrowTerminalKeepsTheCountAndFailures) {
  EXPECT_EQ(on_a_terminal(20, {{25, 3, 100}}), "\r25/100, 3 failed\x1b[K\n");
}

TEST(ProgressBar, UnknownTotalHasNoGaugeAndNoEstimate) {
  EXPECT_THAT(on_a_terminal(80, {{.done = 5}}), MatchesRegex("\r5 done, [0-9.]+[kM]?/(s|min)\x1b\\[K\n"));
}

TEST(ProgressBar, DumbTerminalGetsPlainLines) {
  EXPECT_EQ(on_a_terminal(80, {{0, 0, 0}}, "dumb"), "progress: 0/0\n");
}

TEST(ProgressBar, LogGetsAFewPlainLines) {
  const std::string log = in_a_log([] {
    const auto bar = progress_bar();
    for (std::size_t done = 0; done <= 10'000; ++done) bar({done, done / 1000, 10'000});
  });
  EXPECT_THAT(log, MatchesRegex("(progress: [ -~]+\n){0,5}progress: 10000/10000, 10 failed, took [ -~]+\n"));
}

TEST(ProgressBar, ShowsTheEndOfAMapOfUnknownLength) {
  const std::string log = in_a_log([] {
    ThreadPoolExecutor pool(2);
    auto odd = std::views::iota(0, 100) | std::views::filter([](int n) { return n % 2 == 1; });
    pool.map({.on_progress = progress_bar()}, [](int n) { return n; }, odd).wait();
  });
  EXPECT_THAT(log, MatchesRegex("(progress: [ -~]+\n)*progress: 50/50, took [ -~]+\n"));
}

}  // namespace
}  // namespace isopool::test
