// What libraries need in order to give the same results in a sandbox.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <thread>

#include "sandbox/probe.hpp"
#include "support/sanitized.hpp"

// NOLINTNEXTLINE(*-identifier-naming)
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// This is glibc's. With GNU libiconv on the include path, <iconv.h> would rename it.
extern "C" void* iconv_open(const char* to, const char* from);

namespace isopool::test {
namespace {

using PublicData = ProbeTest;

TEST_F(PublicData, TimeZonesAreRead) {
  if (!std::filesystem::exists("/usr/share/zoneinfo/Asia/Tokyo"))
    GTEST_SKIP() << "this system has no time zones";
  options_.sandbox->environment = {"TZ=Asia/Tokyo"};
  const Probe hour_of_epoch = [](const std::string&) {
    const std::time_t epoch = 0;
    ::tzset();
    return std::localtime(&epoch)->tm_hour;
  };
  EXPECT_EQ(run_probe(sandboxed(), hour_of_epoch), 9);
}

TEST_F(PublicData, LocalesAndCharacterSetsAreRead) {
  const Probe use_locale = [](const std::string&) {
    return std::setlocale(LC_ALL, "C.UTF-8") != nullptr ? 0 : ENOENT;
  };
  const Probe open_converter = [](const std::string&) {
    return error_of(reinterpret_cast<long>(::iconv_open("UTF-8", "KOI8-R")));
  };
  for (const Probe probe : {use_locale, open_converter})
    EXPECT_EQ(run_probe(sandboxed(), probe), run_probe(unconfined(), probe));
}

TEST_F(PublicData, HarmlessDevicesAreThere) {
  EXPECT_TRUE(is_allowed(
      [](const std::string&) { return error_of(::open("/dev/null", O_WRONLY | O_CREAT | O_TRUNC, 0600)); }));
  EXPECT_TRUE(is_allowed([](const std::string&) { return error_of(::open("/dev/urandom", O_RDONLY)); }));
}

TEST_F(PublicData, TemporaryFilesGoToTheFirstWritableFolder) {
  write_file(hidden_ + "/file", "");
  options_.sandbox->write = {hidden_ + "/file", writable_, readable_};
  EXPECT_TRUE(is_allowed([](const std::string&) {
    std::string path = std::filesystem::temp_directory_path() / "XXXXXX";
    return error_of(::mkstemp(path.data()));
  }));
  EXPECT_FALSE(std::filesystem::is_empty(writable_));
}

#ifndef ISOPOOL_TEST_THREAD_SANITIZED
TEST_F(PublicData, ThreadsAndOpenMpWork) {
  const Probe count_cpus = [](const std::string&) {
    return static_cast<int>(std::thread::hardware_concurrency());
  };
  EXPECT_EQ(run_probe(sandboxed(), count_cpus), count_cpus({}));
  const Probe count_team = [](const std::string&) {
    std::atomic<int> members = 0;
    GOMP_parallel([](void* count) { ++*static_cast<std::atomic<int>*>(count); }, &members, 4, 0);
    return members.load();
  };
  EXPECT_EQ(run_probe(sandboxed(), count_team), 4);
}
#endif

}  // namespace
}  // namespace isopool::test
