// Takes any bytes for what a dead sandboxed worker has left behind: its wait status, its crash record and its
// text.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <string_view>

#include "future/describe.hpp"
#include "fuzzer.hpp"
#include "os/modules.hpp"
#include "parts/sandboxed_pool.hpp"
#include "process/crash_report.hpp"
#include "sandbox/filter.hpp"

namespace isopool::fuzz {
namespace {

using detail::CrashTrace;

/// An input has the low byte of a wait status, this much text, and then the record.
constexpr std::size_t text_size = 63;

void require_harmless(std::string_view shown) {
  require(shown.size() <= std::size_t{1} << 20, "the text is bounded");
  require(std::ranges::all_of(shown, [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); }),
          "the text is escaped");
}

/// Naming frames is slow, so only the first of each input's errors has that done.
void inspect_trace(const std::exception_ptr& error, int status) {
  try {
    std::rethrow_exception(error);
  } catch (const WorkerCrashed& crash) {
    require(WTERMSIG(status) != SIGSYS || dynamic_cast<const SandboxViolation*>(&crash) != nullptr,
            "no record hides a violation");
    require_harmless(crash.stack_trace());
  }
}

/// Calls have names only once a filter has been compiled.
void load_names_of_calls() {
  try {
    static_cast<void>(detail::compile_filter(false));
  } catch (const SandboxUnavailable&) {  // NOLINT(*-empty-catch): calls then go by their numbers
  }
}

}  // namespace

std::vector<std::string> seeds() {
  const os::Module& executable = os::executable_module();
  const auto record = std::make_unique<CrashTrace>();
  record->count = 3;
  record->trapped_call = {0xC000'003E, 59};
  record->frames[0] = {reinterpret_cast<std::uintptr_t>(&seeds), executable.begin, executable.build_id, {}};
  record->frames[1] = {0x2000, 0x1000, 7, {"libforeign\x1b.so"}};
  record->frames[2] = {0x3000, 0, 0, {}};
  const std::string bytes(reinterpret_cast<const char*>(record.get()),
                          reinterpret_cast<const char*>(&record->frames[3]));
  std::string text = "first line\nsecond \x1b[2J line\r\n";
  text.resize(text_size, '.');
  std::vector<std::string> all;
  for (const int status : {SIGSYS, SIGSEGV, SIGKILL, 0})
    all.emplace_back(1, static_cast<char>(status)).append(text).append(bytes);
  return all;
}

}  // namespace isopool::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace isopool;
  using namespace isopool::detail;
  [[maybe_unused]] static const bool has_names = (fuzz::load_names_of_calls(), true);
  // Only the record and the text change, so one worker serves every input.
  static auto& pool = *new SandboxedPool(1);
  static auto& job = *new FakeJob;
  if (size < 1 + fuzz::text_size) return 0;
  const int status = data[0] % NSIG;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, fuzz::text_size);
  const Bytes record = std::as_bytes(std::span(data, size)).subspan(1 + fuzz::text_size);

  LyingWorker& liar = pool.workers.front();
  const std::span shared = std::as_writable_bytes(std::span(&liar.mailbox.worker_part().crash, 1));
  std::ranges::fill(shared, std::byte{});
  std::copy_n(record.begin(), std::min(record.size(), shared.size()), shared.begin());
  WorkerProcess& worker = *liar.process;
  worker.initializer_failure.reset();
  if (data[0] >= 128) worker.initializer_failure = text;

  const Slice lost{&job, 0, 1};
  const std::exception_ptr crash = crash_error(lost, worker, status, text);
  fuzz::inspect_trace(crash, status);
  for (const std::exception_ptr& error :
       {crash, timeout_error(lost, worker, Clock::now(), {}, text), loss_error(worker, status, true),
        start_error(worker, status, true, {})})
    fuzz::require_harmless(describe(error));
  return 0;
}
