#include "mpi/main_thread.hpp"

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "future/event_count.hpp"
#include "mpi/mpi_mutex.hpp"
#include "os/fork.hpp"
#include "os/signals.hpp"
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
      const os::SignalsBlocked blocked;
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

// This comes after the program's exit handlers and static destructors, which MPI_Abort would cut off.
[[gnu::destructor(101)]] void abort_after_loss() {
  if (!must_abort || !main_thread.is_running() || has_mpi_ended()) return;
  static_cast<void>(std::fflush(nullptr));
  const std::lock_guard lock(mpi_mutex());
  MPI_Abort(MPI_COMM_WORLD, exit_status);
}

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

void note_parting(bool may_have_frozen_rank, Timeout rank_timeout) noexcept {
  must_abort = may_have_frozen_rank;
  patience_at_exit = rank_timeout;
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
