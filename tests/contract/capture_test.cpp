#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

#include "contract/harness.hpp"
#include "support/system_calls.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Capture, IsolatingExecutors);

constexpr TaskOptions capturing{.capture_output = true};

// NOLINTBEGIN(cert-err33-c, cert-env33-c)
TYPED_TEST(Capture, TakesEveryWayOfPrintingAndChildrenToo) {
  SKIP_IN_SANDBOX("a sandbox starts no process");
  TypeParam pool(1);
  const auto print = [] {
    std::printf("stdio\n");
    std::cout << "stream\n";
    std::cerr << std::string("\0\xFF", 2);
    const int status = std::system("echo child; echo reopened > /dev/stderr");
    std::printf("no newline");
    return status;
  };
  const TaskReport report = pool.submit(capturing, print).report();
  EXPECT_EQ(report.output, "stdio\nstream\nchild\nno newline");
  EXPECT_EQ(report.error_output, std::string("\0\xFFreopened\n", 11));
}

TYPED_TEST(Capture, BelongsToTheRightItemOfAChunkAndSurvivesItsCrash) {
  TypeParam pool(2);
  const auto text_of = [](int item) {
    return item % 3 == 0
               ? ""
               : std::string(static_cast<std::size_t>(item) * 700, static_cast<char>('a' + item % 26)) + '\n';
  };
  const auto print = [](int item) {
    for (const char byte : decltype(text_of)()(item)) std::putchar(byte);
    std::fprintf(stderr, "item %d\n", item);
    if (item % 50 == 7) std::abort();
    if (item % 50 == 8) close(STDOUT_FILENO);
  };
  for (const auto& item : pool.map({.task = capturing, .chunk_size = 40}, print, numbers(200)).outcomes()) {
    const int n = static_cast<int>(item.index());
    EXPECT_TRUE(item.report().output == text_of(n)) << n;
    EXPECT_EQ(item.report().error_output, "item " + std::to_string(n) + '\n');
    EXPECT_EQ(item.ok(), n % 50 != 7);
  }
}

TYPED_TEST(Capture, ThousandsOfBriefItemsLoseNoByte) {
  TypeParam pool(1);
  const auto print = [](int item) { std::cout << item << ' ' << item << '\n'; };
  for (const auto& item : pool.map({.task = capturing}, print, numbers(10'000)).outcomes()) {
    ASSERT_EQ(item.report().output, std::to_string(item.index()) + ' ' + std::to_string(item.index()) + '\n');
  }
}

TYPED_TEST(Capture, TheLastLinesEndTheMessageOfACrashOrTimeout) {
  TypeParam pool(1);
  const auto complain = [](bool crashes) {
    for (int line = 1; line <= 30; ++line) std::cerr << "complaint " << line << '\n';
    std::cout << "a complete line\n";
    if (crashes) std::abort();
    for (;;) pause();
  };
  const Future<void> crashed = pool.submit(capturing, complain, true);
  const std::string message = caught_as<WorkerCrashed>(crashed.exception()).what();
  EXPECT_TRUE(message.ends_with("complaint 29\ncomplaint 30")) << message;
  EXPECT_FALSE(contains(message, "complaint 20"));
  EXPECT_EQ(crashed.report().output, "a complete line\n");

  for (auto timeout = 20ms;; timeout *= 2) {  // until it has had time to print
    const Future<void> hung = pool.submit({.timeout = timeout, .capture_output = true}, complain, false);
    if (hung.report().output.empty()) continue;
    EXPECT_TRUE(std::string(caught_as<TaskTimeout>(hung.exception()).what()).ends_with("complaint 30"));
    break;
  }
}

TYPED_TEST(Capture, KeepsTheLastMebibyteOfAFloodUpToAKill) {
  TypeParam pool(1);
  static constexpr int lines = 5000;
  const auto line = [](int number) { return std::to_string(number) + std::string(2000, '.') + '\n'; };
  const auto flood = [](const Counter& done, bool waits) {
    for (int number = 0; number != lines; ++number) std::fputs(decltype(line)()(number).c_str(), stdout);
    done.increment();
    if (waits) done.wait_for(2);
  };
  std::string expected;
  for (int number = lines - 600; number != lines; ++number) expected += line(number);
  expected.erase(0, expected.size() - TaskReport::output_limit);
  for (const bool is_killed : {false, true}) {
    const Counter done = Counter::create();
    const Future<void> future = pool.submit(capturing, flood, done, is_killed);
    done.wait_for(1);
    if (is_killed) future.kill();
    EXPECT_TRUE(future.report().output == expected) << future.report().output.size();
  }
}

TYPED_TEST(Capture, ATaskThatClosesOurDescriptorsHarmsNoOther) {
  TypeParam pool(1);
  const auto print = [](int item) {
    if (item % 2 == 1) close_descriptors(3);
    std::printf("%d\n", item);
  };
  pool.submit([] { close_descriptors(3); }).result();
  for (const auto& item : pool.map({.task = capturing, .chunk_size = 6}, print, numbers(6)).outcomes()) {
    EXPECT_TRUE(item.ok());
    EXPECT_EQ(item.report().output, std::to_string(item.index()) + '\n');
  }
}
// NOLINTEND(cert-err33-c, cert-env33-c)

}  // namespace
}  // namespace isopool::test
