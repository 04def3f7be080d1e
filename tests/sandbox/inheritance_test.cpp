#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "os/descriptor.hpp"
#include "os/proc.hpp"
#include "sandbox/probe.hpp"

namespace isopool::test {
namespace {

using InheritanceGuard = ProbeTest;

int find_entry(const std::string& entry) {
  return std::ranges::count(os::current_environment(), entry) == 1 ? 0 : ENOENT;
}

// It is set up in a server whose environment names a file, as a logger or a database might be.
struct OpenedEarly {
  const char* path = std::getenv("ISOPOOL_TEST_OPEN_EARLY");
  int file = path != nullptr ? ::open(path, O_RDWR) : -1;
  char* mapped = file >= 0
                     ? static_cast<char*>(::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0))
                     : nullptr;
} const opened_early;

// The block that the kernel has made stays on the main stack, whatever `environ` says later.
const char* const* const first_entries = ::environ;

TEST_F(InheritanceGuard, OnlyTheChosenEnvironmentIsThere) {
  ::setenv("ISOPOOL_TEST_SECRET", "marker", 1);
  ::setenv("LC_SECRET", "marker", 1);
  ::setenv("LC_PAPER", "C", 1);
  ::setenv("LC_NAME", "C", 1);
  options_.sandbox->environment = {"CHOSEN=first", "CHOSEN=last", "LC_NAME=POSIX"};
  EXPECT_TRUE(is_refused(find_entry, "ISOPOOL_TEST_SECRET=marker"));
  EXPECT_TRUE(is_refused(find_entry, "LC_SECRET=marker"));
  EXPECT_TRUE(is_refused(find_entry, "LC_NAME=C"));
  for (const std::string& entry :
       std::array<std::string, 4>{"CHOSEN=last", "LC_NAME=POSIX", "LC_PAPER=C", "TMPDIR=" + writable_})
    EXPECT_TRUE(is_allowed(find_entry, entry)) << entry;
  EXPECT_TRUE(is_refused(
      [](const std::string& entry) {
        for (const char* const* first = first_entries; *first != nullptr; ++first) {
          if (*first == entry) return 0;
        }
        return ENOENT;
      },
      "ISOPOOL_TEST_SECRET=marker"));
}

TEST_F(InheritanceGuard, NoDescriptorOfTheProgramIsThere) {
  write_file(hidden_ + "/secret", "marker");
  const os::Descriptor secret(::open((hidden_ + "/secret").c_str(), O_RDONLY));
  const Probe find_file = [](const std::string& path) {
    struct stat status{};
    ::stat(path.c_str(), &status);
    for (int number = 0; number != 1024; ++number) {
      if (os::file_id(number) == os::FileId(status.st_dev, status.st_ino)) return 0;
    }
    return ENOENT;
  };
  // An unconfined worker gets it only if it is asked to, which a sandbox refuses.
  EXPECT_EQ(run_probe(sandboxed(), find_file, hidden_ + "/secret"), ENOENT);
  options_.keep_descriptors = {secret.get()};
  EXPECT_EQ(run_probe(unconfined(), find_file, hidden_ + "/secret"), 0);
}

TEST_F(InheritanceGuard, AWorkerHoldsOnlyWhatItNeeds) {
  const Probe count_descriptors = [](const std::string& kind) {
    int count = 0;
    for (int number = 0; number != 1024; ++number) {
      const std::string target = os::descriptor_target(number);
      count += !target.empty() && target.starts_with(kind) ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, "/dev/null"), 1);
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, "pipe:"),
            3);  // two for output, and one to wake the parent
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, "socket:"), 1);
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, "/memfd:"), 1);
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, "/proc/"), 2);
  EXPECT_EQ(run_probe(sandboxed(), count_descriptors, ""), 8);
  EXPECT_TRUE(is_allowed(
      [](const std::string&) { return os::descriptor_target(STDIN_FILENO) == "/dev/null" ? 0 : EBADF; }));
}

TEST_F(InheritanceGuard, WhatStaticInitializersHaveOpenedLeadsNowhere) {
  const std::string path = hidden_ + "/early";
  write_file(path, "ab");
  options_.sandbox->environment = {"ISOPOOL_TEST_OPEN_EARLY=" + path};
  const Probe write_both_ways = [](const std::string&) {
    if (opened_early.mapped[0] != 'a') return EIO;
    opened_early.mapped[0] = 'x';
    return error_of(::pwrite(opened_early.file, "y", 1, 1));
  };
  EXPECT_EQ(run_probe(sandboxed(), write_both_ways), EBADF);
  EXPECT_EQ(read_file(path), "ab");
  ::setenv("ISOPOOL_TEST_OPEN_EARLY", path.c_str(), 1);
  EXPECT_EQ(run_probe(unconfined(), write_both_ways), 0);
  ::unsetenv("ISOPOOL_TEST_OPEN_EARLY");
  EXPECT_EQ(read_file(path), "xy");
}

}  // namespace
}  // namespace isopool::test
