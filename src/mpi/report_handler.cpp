#include "mpi/report_handler.hpp"

#include <utility>

#include "isopool/detail/codec/budget.hpp"
#include "isopool/errors.hpp"
#include "mpi/node.hpp"

namespace isopool::detail::mpi {
namespace {

class RankHostCall final : public EncodedHostCall {
 public:
  RankHostCall(Node& own_node, CommandWriter& commands, const report::CalledHost& called, const Slice& caller,
               Payload encoded) noexcept
      : EncodedHostCall(called.kind, caller, std::move(encoded)),
        node_(own_node),
        commands_(commands),
        called_(called) {}

  void answer() noexcept ISOPOOL_LOCKED override {
    try {
      commands_.add_reply(called_.call, *this);
      node_.wakeup().notify();
    } catch (const std::bad_alloc&) {
      node_.note_lost_message();
    }
  }

 private:
  void check_arguments() const override {
    if (called_.is_too_large) Budget(result_limit).throw_spent();
  }
  void check_reply(const Payload& value) const override { refuse_local_attachments(value); }

  Node& node_;
  CommandWriter& commands_;
  report::CalledHost called_;
};

}  // namespace

bool ReportHandler::try_accept(const Report& report, std::size_t rank, MessageReader& reader,
                               Clock::time_point now) {
  if (const auto* outcome = std::get_if<report::Outcome>(&report)) {
    accept_outcome(distributor_.note(rank, *outcome, now), *outcome, reader);
  } else if (const auto* workers = std::get_if<report::Workers>(&report)) {
    distributor_.note(rank, *workers);
  } else if (const auto* emitted = std::get_if<report::Emitted>(&report)) {
    accept_emitted(*emitted, rank, reader);
  } else if (const auto* called = std::get_if<report::CalledHost>(&report)) {
    accept_host_call(*called, rank, reader);
  } else if (const auto* released = std::get_if<report::Released>(&report)) {
    scheduler_.user_threads.free_later(distributor_.commands_for(rank).note(*released));
  } else if (const auto* full = std::get_if<report::Full>(&report)) {
    if (Job* const job = distributor_.stream_job(rank, full->slice))
      scheduler_.relief.note_full(*job, full->emitted);
  } else if (std::holds_alternative<report::SpareFailed>(report)) {
    scheduler_.relief.note_spare_failure(std::make_exception_ptr(BrokenExecutor(reader.get_string())));
  } else if (const auto* lost = std::get_if<report::Lost>(&report)) {
    distributor_.note(rank, *lost, std::make_exception_ptr(ActorLost(reader.get_string())));
  } else if (const auto* time = std::get_if<report::Time>(&report)) {
    distributor_.note(rank, *time, now);
  } else if (const auto* attempts = std::get_if<report::Attempts>(&report)) {
    std::string output = reader.get_string();
    distributor_.note(rank, *attempts, std::move(output), reader.get_string(), now);
  } else {
    return false;
  }
  return true;
}

void ReportHandler::accept_emitted(const report::Emitted& emitted, std::size_t rank, MessageReader& reader) {
  const Job* const job = distributor_.stream_job(rank, emitted.slice);
  Payload payload = reader.get_payload();
  if (job == nullptr) return;
  StreamSink& stream = *stream_of(*job);
  if (emitted.is_error) {
    Reader error(payload.bytes());
    stream.fail(load_exception(error));  // one of isopool's own, so no user code runs
  } else {
    stream.add(std::move(payload));
  }
  stream.flush(scheduler_.deferred.callbacks);
}

void ReportHandler::accept_host_call(const report::CalledHost& called, std::size_t rank,
                                     MessageReader& reader) {
  const Slice caller = distributor_.caller_of(rank, called);
  Payload arguments = reader.get_payload();
  if (caller.job == nullptr) return;  // its worker is being killed
  HostTarget::find(called.function)
      ->accept(std::make_unique<RankHostCall>(node_, distributor_.commands_for(rank), called, caller,
                                              std::move(arguments)),
               scheduler_);
}

void ReportHandler::accept_outcome(const Slice& items, const report::Outcome& outcome,
                                   MessageReader& reader) {
  if (items.job == nullptr) {
    if (outcome.ending == Status::failed) static_cast<void>(reader.get_payload());
    for (ItemIndex rest = outcome.ending == Status::succeeded ? outcome.count : 0; rest != 0;)
      rest -= reader.get_row(rest).count;
    return;
  }
  if (outcome.is_to_be_retried) return distributor_.retry(items);
  if (outcome.ending == Status::cancelled) return scheduler_.give_back(items);
  Slice rest = items;
  try {
    if (outcome.ending == Status::failed) return loader_.load_later({items, true, reader.get_payload()});
    while (rest.count != 0) accept_row(rest, reader.get_row(rest.count));
  } catch (...) {
    // The Distributor has let go of these, so the loss of their rank would not settle them.
    loader_.flush();
    scheduler_.settle(rest, Status::failed, serialization_failure("deserialize the result"));
    throw;
  }
  loader_.flush();
}

void ReportHandler::accept_row(Slice& items, ResultRow row) {
  if (!row.values.holds_shared_memory() &&
      loader_.try_load_now({items.job, items.first, row.count}, row.view())) {
    items = items.after(row.count);
    return;
  }
  for (ItemIndex i = 0; i != row.count; ++i, items = items.after(1)) {
    Payload value = row.count == 1 ? std::move(row.values) : Payload(row.view()[i], {});
    loader_.load_later({{items.job, items.first, 1}, false, std::move(value)});
  }
}

}  // namespace isopool::detail::mpi
