#include "mpi/rank_pool.hpp"

#include <system_error>
#include <utility>
#include <variant>

#include "codec/code_id.hpp"
#include "future/describe.hpp"
#include "isopool/errors.hpp"
#include "mpi/options_codec.hpp"
#include "mpi/rank_initializer.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {
namespace {

/// Keeps the words of the error, since those name the path that a sandbox lacks.
std::system_error with_location(const std::system_error& error, const std::string& location) {
  std::string action = error.what();
  if (const std::string cause = ": " + error.code().message(); action.ends_with(cause))
    action.resize(action.size() - cause.size());
  return {error.code(), action + ", on " + location};
}

}  // namespace

RankPool::RankPool(PoolId id, const RankTable& rank_table, ForkServer& fork_server, EventCount& wakeup)
    : rank_table_(rank_table),
      fork_server_(fork_server),
      wakeup_(wakeup),
      outcomes_(rank_table.own_location(), wakeup),
      reports_{id, Message::Purpose::reports} {}

RankPool::~RankPool() { closer_.join(); }

void RankPool::abandon() {
  if (pool_) pool_->scheduler().shutdown({.kill_running = true});
}

void RankPool::handle(const Message& commands) {
  arrival_ = Clock::now();
  const auto find_function = [this](FunctionId function) { return host_relay_.note_mention(function); };
  for (MessageReader reader(commands, find_function); !reader.is_at_end();) {
    std::visit([&](const auto& command) { handle(command, reader); }, reader.get<Command>());
  }
}

void RankPool::handle(const command::Open& open, MessageReader& reader) {
  const auto payload = std::make_shared<const Payload>(reader.get_payload());
  const Payload encoded_settings = reader.get_payload();
  rank_table_.warn_if_bound_below(open.workers);
  first_worker_index_ = open.first_worker_index;
  std::exception_ptr failure;
  try {
    if (!open.spawns) code_ = ForkServerAccess::process_of(fork_server_)->code();
    Writer task;
    if (open.initializer != 0) TaskIdentity::of(*entry_of(open.initializer)).save(task);
    Reader of_rank_0(encoded_settings.bytes());
    const ProcessSettings settings = load_settings(of_rank_0, rank_table_.own_rank());
    PoolOptions options = load_options(of_rank_0);
    options.max_workers = open.workers;
    options.initializer =
        RankInitializer{open.first_worker_index, {task.bytes().begin(), task.bytes().end()}, payload};
    options.fork_server = open.spawns ? nullptr : &fork_server_;
    options.start_method = open.spawns ? StartMethod::spawn : StartMethod::fork;
    std::shared_ptr<ProcessPool> pool = ProcessPool::create(options);
    pool->start(options, settings, RankPlace{rank_table_.own_rank(), rank_table_.size(), open.cpus},
                /*may_be_static=*/!open.spawns);
    pool_ = std::move(pool);
    pool_->insist_on_workers();
    report_condition();
  } catch (const std::system_error& error) {
    failure = std::make_exception_ptr(with_location(error, outcomes_.location));
  } catch (const SandboxUnavailable& error) {
    failure = std::make_exception_ptr(SandboxUnavailable(error.what() + (", on " + outcomes_.location)));
  } catch (...) {
    failure = std::current_exception();
  }
  reports_.put(Report(report::Opened{failure != nullptr}));
  if (failure) reports_.put_payload(encode_exception(failure));
}

void RankPool::handle(const command::DefineTask& definition, MessageReader& reader) {
  std::string name = reader.get_string();
  const Payload code = reader.get_payload();
  Reader id(code.bytes());
  tasks_[definition.task] = {static_cast<const TaskEntry*>(locate(CodeId::load(id))), std::move(name)};
}

const TaskEntry* RankPool::entry_of(TaskId task) const {
  const KnownTask& known = tasks_.at(task);
  if (known.entry != nullptr && (!code_ || code_->reference_to(*known.entry))) return known.entry;
  throw UnregisteredTask("task " + known.name + " is in a library that the workers of " + outcomes_.location +
                         " do not have; load the same build of it, from the same path, on every rank before "
                         "the first pool");
}

void RankPool::handle(const command::StoreArray& store, MessageReader& reader) {
  const std::shared_ptr<Extent> array = reader.get_array();
  arrays_[store.array] = {array, rank_table_.own_rank() != 0 ? array : nullptr};
}

void RankPool::handle(const command::FreeArray& release, MessageReader& /*reader*/) {
  arrays_.erase(release.array);
}

void RankPool::handle(const command::Run& run, MessageReader& reader) {
  RelayJob& job = *(jobs_[run.slice] = RelayJob::create(run, outcomes_, pool_->scheduler().result_limit()));
  std::vector<Attachment> arrays(run.arrays);
  for (Attachment& array : arrays) {
    const auto id = reader.get<ArrayId>();
    array.extent =
        id >= first_host_function_name ? host_relay_.note_mention(id) : arrays_.at(id).extent.lock();
    if (pool_->scheduler().is_sandboxed()) array.mentions = reader.get_offsets();
  }
  job.payload = reader.get_excerpt(std::move(arrays));
  while (job.offsets.count() != run.items) {
    const auto items = reader.get<command::AlikeItems>();
    job.offsets.add(items.offset, items.size);
    job.offsets.add_alike(items.count - 1);
  }
  if (run.lane != 0) {
    extras_for(job).lane = lanes_[run.lane].lane;
    job.extras->sets_up_lane = run.sets_up_lane;
  }
  if (run.named_task != 0) extras_for(job).named_task = tasks_.at(run.named_task).entry;
  try {
    job.task = entry_of(run.task);
    pool_->scheduler().enqueue(job, 0, nullptr);
  } catch (...) {
    CallbackQueue to_run;
    job.publish(0, job.size, Status::failed, std::current_exception(), to_run);
    job.release();
    to_run.run();
  }
}

void RankPool::handle(const command::Question& question, MessageReader& /*reader*/) {
  report::Answer& answer = answers_.emplace_back(report::Answer{question.question, question.slice});
  const auto found = jobs_.find(question.slice);
  if (found == jobs_.end()) return;  // its outcomes are on their way
  RelayJob& job = *found->second;
  if (question.how == Interruption::none) {
    answer.has_started = pool_->scheduler().is_running(job) || job.has_run();
  } else {
    answer.ends_cancelled = pool_->scheduler().interrupt(job, question.how);
  }
}

void RankPool::handle(const command::Close& close, MessageReader& /*reader*/) {
  if (!pool_) {
    is_closed_ = true;
    return;
  }
  pool_->scheduler().shutdown({.wait = false, .kill_running = close.kill});
  if (closer_.joinable()) return;
  closer_ = os::Thread("isopool-closer", [this] {
    pool_->scheduler().shutdown({});
    is_closed_ = true;
    wakeup_.notify();
  });
}

void RankPool::handle(const command::Time& time, MessageReader& /*reader*/) {
  delay_.observe(time.sent, arrival_);
}

void RankPool::handle(const command::RaiseFlow& raise, MessageReader& /*reader*/) {
  if (const auto found = jobs_.find(raise.slice); found != jobs_.end())
    pool_->scheduler().raise_flow(*found->second, raise.flow);
}

void RankPool::handle(const command::EndLane& end, MessageReader& /*reader*/) {
  if (const auto ended = lanes_.extract(end.lane))
    pool_->scheduler().close_lane(*ended.mapped().lane, nullptr);
}

void RankPool::handle(const command::Spare& spare, MessageReader& /*reader*/) {
  const Scheduler::Lock lock(pool_->scheduler());
  pool_->scheduler().relief.set_spare(spare_ = spare.serial);
}

void RankPool::handle(const command::Reply& reply, MessageReader& reader) {
  host_relay_.reply(reply, reader.get_payload(), pool_->scheduler());
}

void RankPool::report_lost_lanes() {
  for (auto& [id, known] : lanes_) {
    if (known.is_reported_lost || known.lane->is_alive) continue;
    std::exception_ptr loss;  // null if its constructor threw: rank 0 can say more of that
    {
      const Scheduler::Lock lock(pool_->scheduler());
      loss = known.lane->loss;
    }
    if (!loss) continue;
    known.is_reported_lost = true;
    report_error(report::Lost{id}, loss);
  }
}

bool RankPool::advance(Transport& transport) {
  // Each is read before what must be reported ahead of it.
  const bool is_closed = is_closed_;
  std::vector<OutcomeQueue::Entry> outcomes = outcomes_.take();
  if (pool_) report_condition();
  report_lost_lanes();

  for (OutcomeQueue::Entry& entry : outcomes) report_entry(entry);
  host_relay_.report_released(reports_);
  for (const report::Answer& answer : std::exchange(answers_, {})) reports_.put(Report(answer));
  if (is_closed) reports_.put(Report(report::Closed{}));

  if (!reports_.text.empty()) {
    const Clock::time_point now = Clock::now();
    reports_.put(Report(report::Time{now, delay_.at(now)}));
    transport.send(0, std::exchange(reports_, {reports_.pool, Message::Purpose::reports}));
  }
  return !is_closed;
}

void RankPool::report_entry(OutcomeQueue::Entry& entry) {
  if (const auto* ending = std::get_if<OutcomeQueue::Ending>(&entry)) {
    const auto job = jobs_.find(ending->outcome.slice);
    if (job->second->report(*ending, first_worker_index_, reports_)) jobs_.erase(job);
  } else if (auto* emitted = std::get_if<OutcomeQueue::Emitted>(&entry)) {
    if (emitted->error) emitted->value = encode_exception(emitted->error);
    reports_.put(Report(report::Emitted{emitted->slice, emitted->error != nullptr}));
    reports_.put_payload(emitted->value);
  } else if (auto* called = std::get_if<OutcomeQueue::CalledHost>(&entry)) {
    host_relay_.report_call(*called, pool_->scheduler().result_limit(), reports_);
  } else {
    reports_.put(Report(std::get<report::Full>(entry)));
  }
}

void RankPool::report_error(const Report& report, const std::exception_ptr& cause) {
  reports_.put(report);
  reports_.put_string(describe(cause) + ", on " + outcomes_.location);
}

void RankPool::report_condition() {
  const auto [ready, capacity, counts, spare_failure, breakdown] = pool_->condition();
  if (std::exchange(reported_spare_failure_, spare_failure) != spare_failure)
    report_error(report::SpareFailed{}, spare_failure);
  const report::Workers workers{static_cast<std::size_t>(ready), capacity, spare_, counts};
  if (std::exchange(reported_workers_, workers) != workers) reports_.put(Report(workers));
  if (breakdown && !std::exchange(has_reported_breakdown_, true)) report_error(report::Broken{}, breakdown);
}

}  // namespace isopool::detail::mpi
