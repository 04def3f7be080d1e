#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>

#include "os/descriptor.hpp"
#include "os/proc.hpp"
#include "sandbox/probe.hpp"
#include "support/checks.hpp"

namespace isopool::test {
namespace {

class OutputGuard : public ProbeTest {
 protected:
  // A pool keeps the streams that the program has when it is made.
  void start_with_streams(int output, int error_output) {
    std::fflush(stdout);
    const os::Descriptor own_output(::dup(STDOUT_FILENO));
    const os::Descriptor own_error_output(::dup(STDERR_FILENO));
    ::dup2(output, STDOUT_FILENO);
    ::dup2(error_output, STDERR_FILENO);
    sandboxed();
    unconfined();
    ::dup2(own_output.get(), STDOUT_FILENO);
    ::dup2(own_error_output.get(), STDERR_FILENO);
  }

  static int print_in_turns(const std::string& /*aim*/) {
    return error_of(::write(STDOUT_FILENO, "1", 1) | ::write(STDERR_FILENO, "2", 1) |
                    ::write(STDOUT_FILENO, "3", 1));
  }

  static int print_megabyte(const std::string& /*aim*/) {
    return error_of(std::fputs(std::string(1 << 20, 'x').c_str(), stdout));
  }

  const std::string log_path_ = hidden_ + "/log";
  const os::Descriptor log_{::open(log_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
};

TEST_F(OutputGuard, EachStreamReachesTheProgramsOwn) {
  const os::Descriptor errors(::open((hidden_ + "/errors").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  start_with_streams(log_.get(), errors.get());
  EXPECT_TRUE(is_allowed(print_in_turns));
  EXPECT_TRUE(is_allowed(print_megabyte));
  sandboxed().shutdown();
  EXPECT_TRUE(read_file(log_path_) == "13" + std::string(1 << 20, 'x'));
  EXPECT_EQ(read_file(hidden_ + "/errors"), "2");
}

TEST_F(OutputGuard, StreamsThatShareAFileKeepTheirOrder) {
  start_with_streams(log_.get(), log_.get());
  EXPECT_TRUE(is_allowed(print_in_turns));
  sandboxed().shutdown();
  EXPECT_EQ(read_file(log_path_), "123");
}

TEST_F(OutputGuard, AWorkerDoesNotHoldTheProgramsFile) {
  start_with_streams(log_.get(), log_.get());
  EXPECT_TRUE(is_refused([](const std::string&) { return error_of(::ftruncate(STDOUT_FILENO, 0)); }));
}

TEST_F(OutputGuard, AWorkerReadsNoPipeThatOthersWriteTo) {
  const Probe open_any_pipe_to_read = [](const std::string&) {
    for (int number = 1; number != 1024; ++number) {
      if (os::descriptor_target(number).starts_with("pipe:") &&
          ::open(os::descriptor_path(number).c_str(), O_RDONLY | O_NONBLOCK) >= 0)
        return 0;
    }
    return EACCES;
  };
  EXPECT_TRUE(is_refused(open_any_pipe_to_read));
}

TEST_F(OutputGuard, AWorkerChangesTheFlagsOfNoOthersPipe) {
  options_.max_tasks_per_worker = 1;
  start_with_streams(log_.get(), log_.get());
  // It returns the flags that it has found, as one bit for each pipe.
  const Probe flip_blocking = [](const std::string&) {
    int found = 0;
    for (int number = 1; number != 1024; ++number) {
      if (!os::descriptor_target(number).starts_with("pipe:")) continue;
      const int flags = ::fcntl(number, F_GETFL);
      found = 2 * found + ((flags & O_NONBLOCK) != 0 ? 1 : 0);
      ::fcntl(number, F_SETFL, flags ^ O_NONBLOCK);
    }
    return found;
  };
  EXPECT_EQ(run_probe(sandboxed(), flip_blocking), run_probe(sandboxed(), flip_blocking));
  EXPECT_NE(run_probe(unconfined(), flip_blocking), run_probe(unconfined(), flip_blocking));
}

TEST_F(OutputGuard, AStalledStreamHoldsUpNoTimeoutAndNoOtherTask) {
  using namespace std::chrono_literals;
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const os::Descriptor writer(ends[1]);
  const os::Descriptor reader(ends[0]);  // closing it ends the stall, and raises no SIGPIPE
  start_with_streams(writer.get(), log_.get());
  EXPECT_TRUE(
      holds<TaskTimeout>(submit_probe(sandboxed(), print_megabyte, {}, {.timeout = 100ms}).exception()));
  EXPECT_TRUE(is_allowed([](const std::string&) { return error_of(::write(STDERR_FILENO, "2", 1)); }));
}

}  // namespace
}  // namespace isopool::test
