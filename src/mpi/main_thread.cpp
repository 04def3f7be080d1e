#include "mpi/main_thread.hpp"

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "future/event_count.hpp"
#include "mpi/mpi_mutex.hpp"
#include "os/fork.hpp"
#include "os/stuck_threads.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {
namespace {

class MainThread {
 public:
  [[nodiscard]] bool is_running() const noexcept {
    return stage_ == Stage::running && epoch_ == os::process_epoch();
  }

  void start() {
    epoch_ = os::process_epoch();
    os::start_runtime_threads([this] {
      os::Thread("isopool-runtime", [this] { run(); }).detach();
      await(Stage::running, never);
    });
  }

  void finalize(Timeout patience) noexcept {
    enter(Stage::finalizing);
    await(Stage::finalized, deadline_after(patience));
  }

 private:
  enum class Stage : std::uint8_t { unstarted, running, finalizing, finalized };

  void run() noexcept {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    enter(Stage::running);
    await(Stage::finalizing, never);
    MPI_Finalize();
    enter(Stage::finalized);
  }

  void enter(Stage stage) noexcept {
    stage_ = stage;
    changed_.notify();
  }

  void await(Stage stage, Deadline deadline) noexcept {
    for (;;) {
      const Wait wait = changed_.watch(deadline);
      if (stage_ >= stage || !sleep_on(wait)) return;
    }
  }

  std::atomic<Stage> stage_ = Stage::unstarted;
  std::uint32_t epoch_ = 0;
  EventCount changed_;
};

constinit MainThread main_thread;
constinit std::atomic<bool> must_abort = false;
/// A rank may still freeze after it has parted. Finalizing takes a while even if none does.
constexpr Timeout least_patience = std::chrono::seconds(10);
constinit std::atomic<Timeout> patience_at_exit = least_patience;
constinit int exit_status = 0;

void finalize_at_exit(int status, void* /*unused*/) {
  exit_status = status;
  if (main_thread.is_running() && !must_abort && !has_mpi_ended()) finalize_mpi(patience_at_exit);
}

void abort_job(int status, void* /*unused*/ = nullptr) {
  static_cast<void>(std::fflush(nullptr));
  const std::lock_guard lock(mpi_mutex());
  MPI_Abort(MPI_COMM_WORLD, status);
}

// MPI_Abort would cut off the program's exit handlers and static destructors. This comes after those of the
// executable, and a handler that it registers comes after those of the shared libraries.
[[gnu::destructor(101)]] void abort_after_loss() {
  if (!must_abort || !main_thread.is_running() || has_mpi_ended()) return;
  if (::on_exit(abort_job, nullptr) != 0) abort_job(exit_status);
}

/// Open MPI's launcher passes its options on in the environment.
bool is_option_on(const char* variable) noexcept {
  const char* const text = std::getenv(variable);
  const std::string_view value = text != nullptr ? text : "";
  return !value.empty() && value != "0" && value != "false";
}

bool finalizes_without_other_ranks() noexcept { return is_option_on("OMPI_MCA_async_mpi_finalize"); }

}  // namespace

void start_mpi() {
  main_thread.start();
  const std::lock_guard lock(os::runtime_mutex());
  // Handlers run in reverse order, so the node has closed before this one.
  static_cast<void>(::on_exit(finalize_at_exit, nullptr));
}

void finalize_mpi(Timeout patience) {
  static_cast<void>(std::fflush(nullptr));  // the launcher may end this rank meanwhile
  if (main_thread.is_running()) return main_thread.finalize(std::max(patience, least_patience));
  MPI_Finalize();  // the program has started MPI, and this is the nearest to its thread
}

bool owns_mpi() noexcept { return main_thread.is_running(); }

// Open MPI 4.1's launcher may hang or crash if the abort finds a rank waiting in MPI_Finalize.
void await_abort(Timeout patience) {
  if (finalizes_without_other_ranks()) return finalize_mpi(patience);
  // With the options for recovery, of Open MPI 5 and then of 4.1, the abort ends no other rank.
  if (is_option_on("OMPI_MCA_mpi_ft_enable")) return finalize_mpi(patience);
  if (is_option_on("OMPI_MCA_orte_enable_recovery")) return;
  static_cast<void>(std::fflush(nullptr));
  EventCount never_notified;
  const Deadline deadline = deadline_after(std::max(patience, least_patience));
  while (sleep_on(never_notified.watch(deadline))) {
  }
}

void note_parting(bool will_abort, Timeout rank_timeout) noexcept {
  must_abort = will_abort;
  patience_at_exit = rank_timeout;
}

void abort_if_finalizing_would_hang() noexcept {
  if (!must_abort || !main_thread.is_running() || finalizes_without_other_ranks()) return;
  static_cast<void>(std::fputs(
      "isopool: the job is aborted, since MPI_Finalize would wait for a lost rank for ever; remove the "
      "program's call of it, and the library will end MPI as the program exits\n",
      stderr));
  abort_job(EXIT_FAILURE);
}

bool has_mpi_started() noexcept {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag != 0;
}

bool has_mpi_ended() noexcept {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

}  // namespace isopool::detail::mpi
