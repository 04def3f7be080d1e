#include <poll.h>

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "integration/loopback.hpp"
#include "integration/subprocess.hpp"
#include "support/checks.hpp"

namespace isopool::test {
namespace {

class RunningCalculator {
 public:
  explicit RunningCalculator(int deadline_ms, int grace_ms = 50)
      : process_("calculator_server", {"0", std::to_string(deadline_ms), std::to_string(grace_ms)}) {
    const std::string greeting = process_.read_line();
    port_ = static_cast<std::uint16_t>(std::stoi(greeting.substr(greeting.rfind(':') + 1)));
  }

  TextChannel connect() const { return connect_to_loopback(port_); }

  Example& process() { return process_; }

  int stop() {
    process_.send_signal(SIGTERM);
    return process_.wait_for_status();
  }

 private:
  Example process_;
  std::uint16_t port_ = 0;
};

constexpr int distant_deadline_ms = 600'000;

std::string ask(const TextChannel& client, const std::string& request) {
  client.write(request + '\n');
  return client.read_line();
}

TEST(CalculatorServer, AnswersValuesAndErrors) {
  RunningCalculator server(distant_deadline_ms);
  const TextChannel client = server.connect();
  EXPECT_EQ(ask(client, "2 * (3 + 4)!"), "ok 10080");
  EXPECT_EQ(ask(client, "1 - -3 / 4\r"), "ok 1.75");
  EXPECT_EQ(ask(client, "2 +"), "error expected a number at column 4");
  EXPECT_EQ(ask(client, "(1 2"), "error expected ')' at column 4");
  EXPECT_EQ(ask(client, "1\n2"), "ok 1");
  EXPECT_EQ(client.read_line(), "ok 2");
  EXPECT_EQ(server.stop(), 0);
}

TEST(CalculatorServer, OutlivesACrashingRequest) {
  RunningCalculator server(distant_deadline_ms);
  const TextChannel client = server.connect();
  EXPECT_EQ(ask(client, std::string(1'000'000, '(')), "crashed");
  EXPECT_EQ(ask(client, "1 + 1"), "ok 2");
  EXPECT_EQ(server.stop(), 0);
}

TEST(CalculatorServer, EndsARequestAtTheDeadline) {
  RunningCalculator server(500);
  const TextChannel client = server.connect();
  EXPECT_EQ(ask(client, "1e18!"), "timeout");
  EXPECT_EQ(ask(client, "1 + 1"), "ok 2");
  EXPECT_EQ(server.stop(), 0);
}

TEST(CalculatorServer, KillsTheRequestOfAClientThatHangsUpAndLogsEachByItsNumber) {
  testing::internal::CaptureStderr();
  RunningCalculator server(distant_deadline_ms);
  const TextChannel patient = server.connect();
  for (int worker = 0; worker != 2; ++worker) {
    const TextChannel impatient = server.connect();
    EXPECT_EQ(ask(impatient, "1"), "ok 1");
    impatient.write("1e18!\n");
  }
  EXPECT_EQ(ask(patient, "1 + 1"), "ok 2");
  EXPECT_EQ(server.stop(), 0);
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(contains(log, "request 1: parsing 1 bytes"));
  EXPECT_TRUE(contains(log, ": the client has hung up"));
}

TEST(CalculatorServer, SaysBusyWhenFullButNotToAnUrgentRequestAndStillStops) {
  RunningCalculator server(distant_deadline_ms);
  const TextChannel urgent = server.connect();
  EXPECT_EQ(ask(urgent, "urgent 1 +"), "error expected a number at column 11");
  std::vector<TextChannel> clients;
  std::vector<pollfd> replies;
  while (clients.size() < 7) {  // Two can run and four can wait.
    clients.push_back(server.connect());
    clients.back().write("1e18!\n");
    replies.push_back({.fd = clients.back().descriptor(), .events = POLLIN, .revents = 0});
  }

  ASSERT_GT(::poll(replies.data(), replies.size(), -1), 0);
  for (std::size_t i = 0; i < clients.size(); ++i) {
    if (replies[i].revents == 0) continue;
    EXPECT_EQ(clients[i].read_line(), "busy");
  }
  urgent.write("urgent 1e18!\n");
  EXPECT_EQ(server.stop(), 0);
  EXPECT_EQ(urgent.read_line(), "stopping");
}

TEST(CalculatorServer, DrainsThoughEachOfItsProcessesGetsSigterm) {
  RunningCalculator server(1500, distant_deadline_ms);
  const TextChannel endless = server.connect();
  const TextChannel other = server.connect();
  EXPECT_EQ(ask(endless, "1"), "ok 1");
  endless.write("1e18!\n");
  EXPECT_EQ(ask(other, "2"), "ok 2");  // by now the server has read the request before it
  EXPECT_EQ(server.process().signal_with_descendants(SIGTERM), 4);
  EXPECT_EQ(server.process().read_line(), "stopping");
  EXPECT_EQ(endless.read_line(), "timeout");
  EXPECT_EQ(server.process().wait_for_status(), 0);
}

}  // namespace
}  // namespace isopool::test
