#include "sandbox/probe.hpp"

#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string_view>

#include "sandbox/facilities.hpp"
#include "support/checks.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

// A spawned worker has the executable elsewhere, so a probe travels as its distance from this function.
std::uintptr_t probe_origin() { return reinterpret_cast<std::uintptr_t>(&make_scratch_folder); }

// Applies ISOPOOL_TEST_SANDBOX to the whole test program.
struct SandboxVariant : testing::Environment {
  void SetUp() override {
    const char* const variable = std::getenv("ISOPOOL_TEST_SANDBOX");
    const std::string_view variant = variable != nullptr ? variable : "";
    if (variant == "landlock_1") detail::facility_caps().landlock_version = 1;
    if (variant != "nobody" || ::getuid() != 0) return;
    constexpr uid_t nobody = 65534;
    ASSERT_TRUE(::setgroups(0, nullptr) == 0 && ::setgid(nobody) == 0 && ::setuid(nobody) == 0);
    ::prctl(PR_SET_DUMPABLE, 1L);  // as if that user had started it
    ::unsetenv("TMPDIR");
  }
};
[[maybe_unused]] const auto* const sandbox_variant = testing::AddGlobalTestEnvironment(new SandboxVariant);

}  // namespace

Future<int> submit_probe(ProcessPoolExecutor& pool, Probe probe, const std::string& aim,
                         const TaskOptions& options) {
  const auto call = [](std::uintptr_t distance, const std::string& text) {
    return reinterpret_cast<Probe>(probe_origin() + distance)(text);
  };
  return pool.submit(options, call, reinterpret_cast<std::uintptr_t>(probe) - probe_origin(), aim);
}

std::string make_scratch_folder() {
  std::string path = scratch_path();
  std::filesystem::create_directory(path);
  return path;
}

void write_file(const std::string& path, const std::string& text) { std::ofstream(path) << text; }

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

ProcessPoolExecutor& ProbeTest::sandboxed() {
  return sandboxed_ ? *sandboxed_ : sandboxed_.emplace(options_);
}

ProcessPoolExecutor& ProbeTest::unconfined() {
  PoolOptions options = options_;
  options.sandbox.reset();
  options.start_method = StartMethod::spawn;
  return unconfined_ ? *unconfined_ : unconfined_.emplace(options);
}

testing::AssertionResult ProbeTest::is_allowed(Probe probe, const std::string& aim) {
  const int error = run_probe(sandboxed(), probe, aim);
  return testing::AssertionResult(error == 0) << "in the sandbox: " << std::strerror(error);
}

testing::AssertionResult ProbeTest::is_refused(Probe probe, const std::string& aim) {
  if (run_probe(sandboxed(), probe, aim) == 0) return testing::AssertionFailure() << "the sandbox allowed it";
  return succeeds_in_control(probe, aim);
}

testing::AssertionResult ProbeTest::is_violation(const std::string& call, Probe probe,
                                                 const std::string& aim) {
  const testing::AssertionResult ended =
      holds<SandboxViolation>(submit_probe(sandboxed(), probe, aim).exception(), call);
  return ended ? succeeds_in_control(probe, aim) : ended;
}

testing::AssertionResult ProbeTest::succeeds_in_control(Probe probe, const std::string& aim) {
  const int error = run_probe(unconfined(), probe, aim);
  return testing::AssertionResult(error == 0) << "in the control: " << std::strerror(error);
}

}  // namespace isopool::test
