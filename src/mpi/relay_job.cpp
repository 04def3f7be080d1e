#include "mpi/relay_job.hpp"

#include <algorithm>
#include <utility>

#include "channel/run_ring.hpp"
#include "codec/exception_codec.hpp"
#include "future/job_extras.hpp"
#include "isopool/detail/codec/budget.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail::mpi {
namespace {

/// What a task threw, as its worker wrote it.
struct EncodedException {
  std::shared_ptr<Payload> payload;
};

/// Rank 0 maps each array that it is sent.
std::size_t cost_of(const Attachment& array) noexcept {
  return std::max<std::size_t>(array.extent->region.size, Budget::least_array_cost);
}

Payload copy_rest(const Reader& reader) {
  const Bytes bytes = reader.rest();
  std::vector<Attachment> arrays(reader.attachments().begin(), reader.attachments().end());
  if (reader.is_sandboxed()) {
    for (const Attachment& array : arrays) reader.budget->charge(1, cost_of(array));
  }
  if (bytes.size() <= inline_limit) return {bytes, std::move(arrays)};
  std::shared_ptr<Extent> extent = Heap::current()->allocate(bytes.size(), Use::scratch);
  std::ranges::copy(bytes, extent->map(true));
  return {std::move(extent), bytes.size(), std::move(arrays)};
}

/// A crash is given its location, and names for its frames, whose addresses mean nothing on another rank.
Payload encode_failure(const std::exception_ptr& error, const std::string& location) {
  try {
    std::rethrow_exception(error);
  } catch (const EncodedException& thrown) {
    return std::move(*thrown.payload);
  } catch (const WorkerCrashed& crash) {
    const auto report = std::make_shared<const CrashReport>(CrashReport{
        crash.signal(), crash.exit_code(), crash.pid(), crash.task_name(), {}, crash.stack_trace()});
    std::string message = crash.what();
    message.insert(std::min(message.find('\n'), message.size()),
                   ", on " + location);  // its output may follow
    const bool is_violation = dynamic_cast<const SandboxViolation*>(&crash) != nullptr;
    return encode_exception(is_violation ? std::make_exception_ptr(SandboxViolation(message, report))
                                         : std::make_exception_ptr(WorkerCrashed(message, report)));
  } catch (...) {
    return encode_exception(error);
  }
}

bool is_plain_crash(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const WorkerCrashed& crash) {
    return dynamic_cast<const SandboxViolation*>(&crash) == nullptr;
  } catch (...) {
    return false;
  }
}

/// Passes a stream's values on, in order with its outcome.
class RelaySink final : public StreamSink {
 public:
  RelaySink(SliceId slice, OutcomeQueue& outcomes, std::size_t result_limit) noexcept
      : slice_(slice), outcomes_(outcomes), result_limit_(result_limit) {}

  void add(Payload value) noexcept override {
    try {
      if (exceeds(value, result_limit_)) Budget(result_limit_).throw_spent();
      outcomes_.add(OutcomeQueue::Emitted{slice_, std::move(value)});
    } catch (...) {
      fail(serialization_failure("deserialize an emitted value"));
    }
  }
  void fail(const std::exception_ptr& error) noexcept override {
    outcomes_.add(OutcomeQueue::Emitted{slice_, {}, error});
  }
  void note_full(const StreamFlow& emitted) noexcept override {
    outcomes_.add(report::Full{slice_, emitted});
  }
  void flush(CallbackQueue& /*to_run*/) noexcept override {}
  void end(const std::exception_ptr& /*error*/, CallbackQueue& /*to_run*/) noexcept override {}

 private:
  SliceId slice_;
  OutcomeQueue& outcomes_;
  std::size_t result_limit_;
};

}  // namespace

bool exceeds(const Payload& payload, std::size_t result_limit) noexcept {
  if (result_limit == 0) return false;
  std::size_t array_bytes = 0;
  for (const Attachment& array : payload.attachments()) array_bytes += cost_of(array);
  return std::max(payload.size(), array_bytes) > result_limit;
}

Payload encode_exception(const std::exception_ptr& error) {
  Writer writer;
  save_exception(writer, error);
  return writer.finish();
}

void OutcomeQueue::add(Entry entry) noexcept {
  try {
    const os::LockGuard lock(mutex_);
    entries_.push_back(std::move(entry));
  } catch (const std::bad_alloc&) {
    has_lost_entry_ = true;
  }
  wakeup_.notify();
}

void OutcomeQueue::note_loss() noexcept {
  has_lost_entry_ = true;
  wakeup_.notify();
}

std::vector<OutcomeQueue::Entry> OutcomeQueue::take() {
  if (has_lost_entry_) throw std::bad_alloc();
  const os::LockGuard lock(mutex_);
  return std::exchange(entries_, {});
}

std::shared_ptr<RelayJob> RelayJob::create(const command::Run& run, OutcomeQueue& outcomes,
                                           std::size_t result_limit) {
  auto job = std::make_shared<RelayJob>(run, outcomes, result_limit);
  job->self_ = job;
  return job;
}

RelayJob::RelayJob(const command::Run& run, OutcomeQueue& outcomes, std::size_t result_limit)
    : slice_(run.slice),
      outcomes_(outcomes),
      results_(run.terms.is_group ? 1 : run.items),
      unreported_(run.items),
      may_be_retried_(run.terms.retries != 0 && run.lane == 0) {
  if (run.chunk_size != 0) {
    extras_for(*this).chunk_sizer = &own_chunk_sizer_.emplace(run.chunk_size, run.adapts, run.map);
    extras->first_index = run.first_index;
  }
  size = run.items;
  counter = run.counter;
  set_task_size(run.task_size);
  TaskTerms terms = run.terms;
  terms.retries = 0;  // rank 0 orders each one, or it would not know how many a lost rank had used
  set_terms(*this, terms);
  if (run.has_begun) extras_for(*this).has_begun = true;
  scheduling.interruption = run.interruption;
  has_plain_result = true;
  copies_result_at_once = true;
  if (!run.stream) return;
  extras_for(*this).stream = std::make_shared<RelaySink>(run.slice, outcomes, result_limit);
  extras->flow = *run.stream;
}

void RelayJob::load(ItemIndex item, Reader& reader) { result_of(item) = {copy_rest(reader)}; }

// A row is published whole, unless an item in it is held back for its host calls.
void RelayJob::load_row(ItemIndex first, const ValueRow& row) {
  if (scheduling.has_host_calls) return WireJob::load_row(first, row);
  static_assert(sizeof(RunReader::Buffer) <= inline_limit, "a row is to need no shared memory");
  result_of(first) = ResultRow::copy_of(row);
}

ResultRow& RelayJob::result_of(ItemIndex item) noexcept { return results_[is_group(*this) ? 0 : item]; }

std::exception_ptr RelayJob::load_error(Reader& reader) {
  return std::make_exception_ptr(EncodedException{std::make_shared<Payload>(copy_rest(reader))});
}

void RelayJob::publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
                       CallbackQueue& to_run) noexcept {
  if (ending != Status::cancelled) has_run_ = true;
  // Rank 0 infers the rest of a group from the items with which it ended.
  if (is_group(*this) &&
      ((ending == Status::succeeded && first + count != size) || std::exchange(has_ended_group_, true)))
    return;
  report::Outcome outcome{slice_, first, count, own_chunk_sizer_ ? own_chunk_sizer_->size() : 0, ending};
  if (ending == Status::failed && may_be_retried_ && (count == 1 || is_group(*this)) &&
      is_plain_crash(error)) {
    outcome.ending = Status::cancelled;
    outcome.is_to_be_retried = true;
  }
  if (outcome.ending != Status::failed) return outcomes_.add(OutcomeQueue::Ending{outcome});
  // Naming a crash's frames is slow, so it is left to the pool's callback thread.
  const auto encode = [&outcomes = outcomes_, outcome, error](CallbackQueue& /*to_run*/) {
    try {
      outcomes.add(OutcomeQueue::Ending{outcome, encode_failure(error, outcomes.location)});
    } catch (const std::exception&) {
      outcomes.note_loss();
    }
  };
  try {
    to_run.push(make_callback(encode));
  } catch (const std::bad_alloc&) {
    outcomes_.note_loss();
  }
}

void RelayJob::release() noexcept {
  payload = {};
  const std::shared_ptr<RelayJob> last = std::move(self_);
}

bool RelayJob::try_release() noexcept {
  if (payload.holds_shared_memory()) return false;
  release();
  return true;
}

void RelayJob::report_attempts(ItemIndex item, int first_worker_index, Message& message) {
  const std::shared_ptr<TaskReport> made = std::move(extras->reports->items[item]);
  if (!made || !made->started) return;
  message.put(Report(report::Attempts{
      slice_, item, made->attempts, made->worker_index < 0 ? -1 : first_worker_index + made->worker_index,
      made->pid, *made->started, made->finished, made->cpu_time, made->peak_memory}));
  message.put_string(made->output);
  message.put_string(made->error_output);
}

bool RelayJob::report(const OutcomeQueue::Ending& ending, int first_worker_index, Message& message) {
  const report::Outcome& outcome = ending.outcome;
  const ItemIndex end = outcome.first + outcome.count;
  for (ItemIndex item = is_group(*this) ? 0 : outcome.first; terms_of(*this).is_reported && item != end;
       ++item)
    report_attempts(item, first_worker_index, message);
  message.put(Report(outcome));
  if (outcome.ending == Status::failed) {
    message.put_payload(ending.exception);
  } else if (outcome.ending == Status::succeeded) {
    for (ItemIndex item = outcome.first; item != end;) {
      const ResultRow row = std::move(result_of(item));
      message.put_row(row);
      item += row.count;
    }
  }
  unreported_ -= is_group(*this) ? unreported_ : outcome.count;
  return unreported_ == 0;
}

}  // namespace isopool::detail::mpi
