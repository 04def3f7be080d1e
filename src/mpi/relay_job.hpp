#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/pacer.hpp"
#include "core/signal.hpp"
#include "isopool/detail/wire_call.hpp"
#include "mpi/letter.hpp"
#include "mpi/protocol.hpp"
#include "os/mutex.hpp"

namespace isopool::detail::mpi {

/// Where a process pool's threads leave outcomes for the thread that calls MPI.
class OutTray {
 public:
  struct Entry {
    report::Outcome outcome;
    Payload exception;  // if they failed
  };

  OutTray(std::string own_place, Signal& bell) noexcept : place(std::move(own_place)), bell_(bell) {}

  void add(Entry entry);
  [[nodiscard]] std::vector<Entry> take();

  const std::string place;  // this rank, in words

 private:
  Signal& bell_;
  os::Mutex mutex_;
  std::vector<Entry> entries_;
};

/// A slice of one of rank 0's jobs, as a job of this rank's process pool. Arguments, results and exceptions
/// pass through as bytes, so no code of the user's runs in the rank itself.
class RelayJob final : public WireJob {
 public:
  /// The job keeps itself alive until it is released.
  [[nodiscard]] static std::shared_ptr<RelayJob> create(const order::Run& run, OutTray& tray);
  RelayJob(const order::Run& run, OutTray& tray);

  void load(ItemIndex item, Reader& reader) override;
  std::exception_ptr load_error(Reader& reader) override;
  [[nodiscard]] std::size_t offset_of(ItemIndex item) const noexcept override;
  void publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
               CallbackQueue& due) noexcept override;
  void release() noexcept override;

  /// Whether an item has succeeded or failed, reported or not.
  [[nodiscard]] bool has_run() const noexcept { return has_run_; }
  /// Writes one of this job's entries from the tray. Returns whether that was the last.
  [[nodiscard]] bool report(const OutTray::Entry& entry, Letter& letter);

  std::vector<std::size_t> offsets;

 private:
  SliceId slice_;
  OutTray& tray_;
  std::optional<Pacer> own_pacer_;
  std::vector<Payload> results_;  // each passes to the reporting thread through the tray's lock
  ItemIndex unreported_;
  std::atomic<bool> has_run_ = false;
  std::shared_ptr<RelayJob> self_;
};

[[nodiscard]] Payload encode_exception(const std::exception_ptr& error);

}  // namespace isopool::detail::mpi
