#include "kit/fault_test.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <numeric>
#include <system_error>
#include <utility>

#include "kit/scratch_file.hpp"

namespace faults {
namespace {

[[noreturn]] void run_as_host(const std::function<void()>& body) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const LeakCheck leak_check;
  EXPECT_EQ(message_of(thrown_by(body)), "no error");
  EXPECT_EQ(leak_check.leaks(), "");
  static_cast<void>(std::fflush(nullptr));
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

pid_t fork_host(const std::function<void()>& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t pid = fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "forking a host");
  if (pid == 0) run_as_host(body);
  return pid;
}

}  // namespace

void FaultTest::SetUp() { board().reset(); }

void FaultTest::TearDown() { EXPECT_EQ(leak_check_.leaks(), ""); }

HostProcess::HostProcess(const std::function<void()>& body) : pid_(fork_host(body)) {}

HostProcess::~HostProcess() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string HostProcess::wait() {
  int status = 0;
  if (waitpid(std::exchange(pid_, 0), &status, 0) < 0) return "not a child";
  return WIFSIGNALED(status) ? by_signal(WTERMSIG(status)) : "exit " + std::to_string(WEXITSTATUS(status));
}

void in_host_process(const std::function<void()>& body) { EXPECT_EQ(HostProcess(body).wait(), "exit 0"); }

std::string written_to(int descriptor, const std::function<void()>& body) {
  const ScratchFile file;
  in_host_process([&] {
    const int saved = dup(descriptor);
    dup2(file.descriptor(), descriptor);
    body();
    dup2(saved, descriptor);
    close(saved);
  });
  return file.text();
}

bool orphans_end_within(std::chrono::seconds limit) {
  return eventually([] { return waitpid(-1, nullptr, WNOHANG | __WALL) < 0; }, limit);
}

std::vector<int> first_ids(int count) {
  std::vector<int> ids(static_cast<std::size_t>(count));
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

}  // namespace faults
