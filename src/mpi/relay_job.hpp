#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "future/event_count.hpp"
#include "isopool/detail/map/wire_items.hpp"
#include "mpi/message.hpp"
#include "mpi/protocol.hpp"
#include "os/mutex.hpp"
#include "schedule/chunk_sizer.hpp"

namespace isopool::detail::mpi {

/// Where a process pool's threads leave outcomes for the thread that calls MPI, in order with what their
/// tasks sent before them.
class OutcomeQueue {
 public:
  struct Ending {
    report::Outcome outcome;
    Payload exception{};  // if they failed
  };
  struct Emitted {
    SliceId slice;
    Payload value;
    std::exception_ptr error{};  // in place of that
  };
  struct CalledHost {
    SliceId slice;
    std::unique_ptr<EncodedHostCall> call;
    std::shared_ptr<HostTarget> function;
  };
  using Entry = std::variant<Ending, Emitted, report::Full, CalledHost>;

  OutcomeQueue(std::string own_location, EventCount& wakeup) noexcept
      : location(std::move(own_location)), wakeup_(wakeup) {}

  void add(Entry entry) noexcept;
  /// There was no memory for an entry, so `take()` throws std::bad_alloc.
  void note_loss() noexcept;
  [[nodiscard]] std::vector<Entry> take();

  const std::string location;  // this rank, in words

 private:
  EventCount& wakeup_;
  os::Mutex mutex_;
  std::vector<Entry> entries_ ISOPOOL_GUARDED_BY(mutex_);
  std::atomic<bool> has_lost_entry_ = false;
};

/// A slice of one of rank 0's jobs, as a job of this rank's process pool. Arguments, results and exceptions
/// pass through as bytes, so no code of the user's runs in the rank itself.
class RelayJob final : public WireItems {
 public:
  /// The job keeps itself alive until it is released.
  [[nodiscard]] static std::shared_ptr<RelayJob> create(const command::Run& run, OutcomeQueue& outcomes,
                                                        std::size_t result_limit);
  RelayJob(const command::Run& run, OutcomeQueue& outcomes, std::size_t result_limit);

  void load(ItemIndex item, Reader& reader) override;
  void load_row(ItemIndex first, const ValueRow& row) override;
  std::exception_ptr load_error(Reader& reader) override;
  void publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
               CallbackQueue& to_run) noexcept override;
  void release() noexcept override;
  bool try_release() noexcept override;

  [[nodiscard]] SliceId slice() const noexcept { return slice_; }
  /// Whether an item has succeeded or failed, reported or not.
  [[nodiscard]] bool has_run() const noexcept { return has_run_; }
  /// Writes one of this job's endings from the queue. Returns whether that was the last.
  [[nodiscard]] bool report(const OutcomeQueue::Ending& ending, int first_worker_index, Message& message);

 private:
  [[nodiscard]] ResultRow& result_of(ItemIndex item) noexcept;
  void report_attempts(ItemIndex item, int first_worker_index, Message& message);

  SliceId slice_;
  OutcomeQueue& outcomes_;
  std::optional<ChunkSizer> own_chunk_sizer_;
  /// A row lies at its first item, and passes to the reporting thread through the queue's lock.
  std::vector<ResultRow> results_;
  ItemIndex unreported_;
  bool may_be_retried_;
  bool has_ended_group_ = false;
  std::atomic<bool> has_run_ = false;
  std::shared_ptr<RelayJob> self_;
};

/// Whether a sandboxed worker has sent more than rank 0 would load. Rank 0 is not to find room for that
/// first.
[[nodiscard]] bool exceeds(const Payload& payload, std::size_t result_limit) noexcept;

[[nodiscard]] Payload encode_exception(const std::exception_ptr& error);

}  // namespace isopool::detail::mpi
