#include "mpi/station.hpp"

#include <optional>
#include <system_error>
#include <utility>
#include <variant>

#include "core/describe.hpp"
#include "isopool/errors.hpp"
#include "mpi/fingerprint.hpp"
#include "mpi/rank_initializer.hpp"
#include "os/error.hpp"
#include "os/modules.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {

Station::Station(PoolId id, const Roster& roster, ForkServer& fork_server, Signal& bell)
    : roster_(roster),
      fork_server_(fork_server),
      bell_(bell),
      tray_(roster.describe(roster.own_rank()), bell),
      reports_{id, Letter::Purpose::reports} {}

Station::~Station() {
  if (closer_.joinable()) closer_.join();
}

void Station::obey(const Letter& orders) {
  for (LetterReader reader(orders); !reader.is_at_end();) {
    std::visit([&](const auto& order) { obey(order, reader); }, reader.get<Order>());
  }
}

void Station::obey(const order::Open& open, LetterReader& reader) {
  const auto payload = std::make_shared<const Payload>(reader.get_payload());
  const auto limit = [](std::size_t value) { return value != 0 ? std::optional(value) : std::nullopt; };
  roster_.warn_if_bound_below(open.workers);
  std::exception_ptr failure;
  try {
    const RankInitializer initializer{{open.first_worker_index, roster_.own_rank(), roster_.size()},
                                      open.initializer != 0 ? entry_of(open.initializer) : nullptr,
                                      payload};
    pool_ = ProcessPool::create({.max_workers = open.workers,
                                 .initializer = initializer,
                                 .max_tasks_per_worker = limit(open.max_tasks_per_worker),
                                 .memory_limit = limit(open.memory_limit),
                                 .fork_server = &fork_server_});
    pool_->insist_on_workers();
    report_condition();
  } catch (const std::system_error& error) {
    failure =
        std::make_exception_ptr(os::system_error("start workers on " + tray_.place, error.code().value()));
  } catch (...) {
    failure = std::current_exception();
  }
  reports_.put(Report(report::Opened{failure != nullptr}));
  if (failure) reports_.put_payload(encode_exception(failure));
}

void Station::obey(const order::DefineTask& definition, LetterReader& reader) {
  std::string name = reader.get_string();
  const os::PortableAddress address{reader.get_string(), definition.offset};
  const void* const entry = os::from_portable(address);
  // The roster has compared the executables.
  const bool is_here = entry != nullptr && ForkServerAccess::process_of(fork_server_)->has_code_at(entry) &&
                       (address.module.empty() || module_fingerprint(entry) == definition.module_fingerprint);
  tasks_[definition.task] = {is_here ? static_cast<const TaskEntry*>(entry) : nullptr, std::move(name)};
}

const TaskEntry* Station::entry_of(TaskId task) const {
  const KnownTask& known = tasks_.at(task);
  if (known.entry != nullptr) return known.entry;
  throw UnregisteredTask("task " + known.name + " is in a library that the workers of " + tray_.place +
                         " do not have; load the same build of it, from the same path, on every rank before "
                         "the first pool");
}

void Station::obey(const order::StoreArray& store, LetterReader& reader) {
  const std::shared_ptr<Extent> array = reader.get_array();
  arrays_[store.array] = {array, roster_.own_rank() != 0 ? array : nullptr};
}

void Station::obey(const order::ForgetArray& forget, LetterReader& /*reader*/) {
  arrays_.erase(forget.array);
}

void Station::obey(const order::Run& run, LetterReader& reader) {
  RelayJob& job = *(jobs_[run.slice] = RelayJob::create(run, tray_));
  std::vector<Attachment> arrays(run.arrays);
  for (Attachment& array : arrays) array.extent = arrays_.at(reader.get<ArrayId>()).extent.lock();
  job.payload = reader.get_excerpt(std::move(arrays));
  for (std::size_t& offset : job.offsets) offset = reader.get<std::size_t>();
  try {
    job.task = entry_of(run.task);
    pool_->enqueue(job, 0, nullptr);
  } catch (...) {
    CallbackQueue due;
    pool_->abandon(job, Status::failed, std::current_exception(), due);
    due.run();
  }
}

void Station::obey(const order::Question& question, LetterReader& /*reader*/) {
  report::Answer& answer = answers_.emplace_back(report::Answer{question.question, question.slice});
  const auto found = jobs_.find(question.slice);
  if (found == jobs_.end()) return;  // its outcomes are on their way
  RelayJob& job = *found->second;
  if (question.how == Interruption::none) {
    answer.has_started = pool_->is_running(job) || job.has_run();
  } else {
    answer.ends_cancelled = pool_->interrupt(job, question.how);
  }
}

void Station::obey(const order::Close& close, LetterReader& /*reader*/) {
  if (!pool_) {
    is_closed_ = true;
    return;
  }
  pool_->shutdown({.wait = false, .kill_running = close.kill});
  if (closer_.joinable()) return;
  closer_ = os::start_thread("isopool-closer", [this] {
    pool_->shutdown({});
    is_closed_ = true;
    bell_.notify();
  });
}

bool Station::advance(Post& post) {
  // Each is read before what must be reported ahead of it.
  const bool is_closed = is_closed_;
  const std::vector<OutTray::Entry> outcomes = tray_.take();
  if (pool_) report_condition();

  for (const OutTray::Entry& entry : outcomes) {
    const auto job = jobs_.find(entry.outcome.slice);
    if (job->second->report(entry, reports_)) jobs_.erase(job);
  }
  for (const report::Answer& answer : std::exchange(answers_, {})) reports_.put(Report(answer));
  if (is_closed) reports_.put(Report(report::Closed{}));

  if (!reports_.text.empty())
    post.send(0, std::exchange(reports_, {reports_.pool, Letter::Purpose::reports}));
  return !is_closed;
}

void Station::report_condition() {
  const auto [ready, counts, breakdown] = pool_->condition();
  const report::Workforce workforce{ready, counts.workers_started, counts.crashes, counts.timeouts,
                                    counts.retries};
  if (std::exchange(reported_workforce_, workforce) != workforce) reports_.put(Report(workforce));
  if (breakdown && !std::exchange(has_reported_breakdown_, true)) {
    reports_.put(Report(report::Broken{}));
    reports_.put_string(describe(breakdown) + ", on " + tray_.place);
  }
}

}  // namespace isopool::detail::mpi
