#pragma once

#include <cstddef>

#include "mpi/distributor.hpp"
#include "schedule/result_loader.hpp"

namespace isopool::detail::mpi {

class Node;

/// Applies what the ranks report of their tasks and workers. The Distributor checks each report first.
class ReportHandler {
 public:
  ReportHandler(Scheduler& scheduler, Distributor& distributor, Node& node) noexcept
      : scheduler_(scheduler), distributor_(distributor), node_(node) {}

  /// Reads the parts that follow the report. Returns false if it is an answer, or is about the whole pool.
  [[nodiscard]] bool try_accept(const Report& report, std::size_t rank, MessageReader& reader,
                                Clock::time_point now) ISOPOOL_LOCKED;

 private:
  void accept_emitted(const report::Emitted& emitted, std::size_t rank, MessageReader& reader) ISOPOOL_LOCKED;
  void accept_host_call(const report::CalledHost& called, std::size_t rank,
                        MessageReader& reader) ISOPOOL_LOCKED;
  void accept_outcome(const Slice& items, const report::Outcome& outcome,
                      MessageReader& reader) ISOPOOL_LOCKED;
  /// Takes the row's items off the front of `items`, each as soon as it is in the loader's hands.
  void accept_row(Slice& items, ResultRow row) ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  Distributor& distributor_;
  Node& node_;
  ResultLoader loader_{scheduler_};
};

}  // namespace isopool::detail::mpi
