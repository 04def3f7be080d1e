#include "mpi/mpi_pool.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "codec/code_id.hpp"
#include "isopool/errors.hpp"
#include "mpi/node.hpp"
#include "mpi/options_codec.hpp"

namespace isopool::detail::mpi {
namespace {

constinit std::atomic<PoolId> pools_made = 0;

void check_options(const PoolOptions& options, const Node& node) {
  validate(options);
  if (!options.keep_descriptors.empty()) {
    throw std::invalid_argument(
        "isopool: keep_descriptors cannot reach the workers of other ranks; open what they need in the "
        "initializer");
  }
  if (options.fork_server != nullptr &&
      ForkServerAccess::process_of(*options.fork_server)->code().get() != &node.code()) {
    throw std::invalid_argument(
        "isopool: the ranks took their fork servers from the first MpiPoolExecutor; leave fork_server unset, "
        "or name the same one");
  }
}

std::vector<std::string> locations_of(const RankTable& ranks) {
  std::vector<std::string> locations;
  locations.reserve(static_cast<std::size_t>(ranks.size()));
  for (int rank = 0; rank != ranks.size(); ++rank) locations.push_back(ranks.describe(rank));
  return locations;
}

}  // namespace

std::shared_ptr<Backend> MpiPool::create(const std::shared_ptr<Node>& node, const PoolOptions& options) {
  check_options(options, *node);
  std::vector<int> workers = node->rank_table().default_workers();
  if (options.max_workers) std::ranges::fill(workers, *options.max_workers);
  for (const int rank : node->lost_ranks()) workers[static_cast<std::size_t>(rank)] = 0;
  auto pool = std::make_shared<MpiPool>(node, options, std::reduce(workers.begin(), workers.end()));
  pool->scheduler_.set_owner(pool);
  pool->write_open_commands(options, workers);
  try {
    pool->scheduler_.user_threads.start();
    node->adopt(pool);
  } catch (...) {
    pool->scheduler_.user_threads.finish();
    throw;
  }

  std::optional<Payload> failure;
  {
    const Scheduler::Lock lock(pool->scheduler_);
    pool->await_reports([&]() ISOPOOL_LOCKED { return pool->have_all_reached(Stage::open); });
    failure = std::move(pool->opening_failure_);
  }
  if (!failure) return pool->scheduler_.share();
  pool->scheduler_.shutdown({.kill_running = true});
  Reader exception(failure->bytes());
  std::rethrow_exception(load_exception(exception));
}

MpiPool::MpiPool(std::shared_ptr<Node> node, const PoolOptions& options, int workers)
    : id(pools_made++),
      rank_timeout(options.rank_timeout),
      node_(std::move(node)),
      ranks_(static_cast<std::size_t>(node_->rank_table().size())),
      spawns_(options.sandbox ||
              (options.start_method == StartMethod::spawn && options.fork_server == nullptr)),
      scheduler_(*this, workers, options),
      distributor_(scheduler_, id, locations_of(node_->rank_table())) {}

void MpiPool::write_open_commands(const PoolOptions& options, const std::vector<int>& workers) {
  Writer writer;
  const TaskEntry* const initializer = options.initializer ? options.initializer.encode(writer) : nullptr;
  if (options.initializer && (initializer == nullptr || !may_have(*initializer))) {
    throw std::invalid_argument(
        "isopool: an MpiPoolExecutor's initializer must be a task that every rank knows: a function "
        "registered with ISOPOOL_TASK, a lambda without captures, or a serializable function object");
  }
  const Payload payload = writer.finish();
  refuse_local_attachments(payload);

  save_settings(writer, node_->first_settings());
  save_options(writer, options);
  const Payload settings = writer.finish();

  command::Open open{.spawns = spawns_};
  const std::vector<int> cpus = node_->rank_table().default_workers();
  const Scheduler::Lock lock(scheduler_);
  for (std::size_t rank = 0; rank != ranks_; ++rank) {
    open.first_worker_index += std::exchange(open.workers, workers[rank]);
    open.cpus = cpus[rank];
    distributor_.commands_for(rank).add_open(open, initializer, payload, settings);
  }
}

template <class Condition>
void MpiPool::await_reports(Condition holds) noexcept {
  while (!holds()) {
    const Wait wait = heard_.watch();
    const Scheduler::Unlock unlock(scheduler_);
    spin_on(wait);
    sleep_on(wait);
  }
}

/// Has the commands that `write` adds sent, and waits until the questions among them have been answered.
template <class Write>
void MpiPool::tell_ranks(Write write) noexcept {
  const QuestionId first = distributor_.next_question();
  try {
    write();
  } catch (const std::bad_alloc&) {
    node_->note_lost_message();
  }
  const QuestionId end = distributor_.next_question();
  wake_mpi_thread();
  if (is_advancing_) return;  // only this thread could bring the answers
  await_reports([&]() ISOPOOL_LOCKED { return distributor_.are_answered(first, end); });
}

bool MpiPool::may_have(const TaskEntry& task) const {
  static_cast<void>(TaskIdentity::of(task));  // here, and not under the lock
  return spawns_ || node_->code().reference_to(task);
}

void MpiPool::admit(Job& job) {
  const auto& call = static_cast<const WireJob&>(job);
  refuse_local_attachments(call.payload);
  if (job.extras && job.extras->named_task != nullptr) static_cast<void>(may_have(*job.extras->named_task));
  if (!may_have(*call.task)) {
    throw UnregisteredTask("task " + call.task->name() +
                           " is in a library that was loaded after the first pool was made, so the workers "
                           "do not have it; load the library before that, on every rank");
  }
}

void MpiPool::wake_mpi_thread() noexcept { node_->wakeup().notify(); }

// Slices are cut on the thread that calls MPI, so those submitted while it was busy share a message.
void MpiPool::serve(Lane& lane) noexcept {
  tell_ranks([&]() ISOPOOL_LOCKED { distributor_.note_change(lane); });
}

void MpiPool::withdraw(Job& job) noexcept {
  tell_ranks([&]() ISOPOOL_LOCKED { distributor_.ask_to_withdraw(job); });
}

void MpiPool::send_flow(Job& job) noexcept {
  tell_ranks([&]() ISOPOOL_LOCKED { distributor_.send_flow(job); });
}

void MpiPool::update_all() noexcept {
  tell_ranks([&]() ISOPOOL_LOCKED { distributor_.update_all(); });
}

bool MpiPool::has_started(const Job& job) noexcept {
  tell_ranks([&]() ISOPOOL_LOCKED { distributor_.ask_if_started(job); });
  return distributor_.has_started(job);
}

std::size_t MpiPool::count_running(Lane& lane) noexcept {
  return distributor_.count_running(lane) + lane.loading;
}

Runner::Occupancy MpiPool::occupancy() noexcept {
  Lane& lane = scheduler_.pool_lane();
  return {distributor_.count_workers(), scheduler_.enqueued(lane) > count_running(lane)};
}

bool MpiPool::can_go_on_alone() noexcept {
  return !have_all_reached(Stage::closed) &&
         (!have_all_reached(Stage::open) || distributor_.has_questions() ||
          scheduler_.relief.has_moving_work());
}

void MpiPool::do_upkeep() noexcept {
  if (!closing_ && scheduler_.is_drained()) wake_mpi_thread();
  scheduler_.user_threads.take_over(scheduler_.deferred);
}

void MpiPool::join() {
  {
    const Scheduler::Lock lock(scheduler_);
    await_reports([&]() ISOPOOL_LOCKED { return have_all_reached(Stage::closed); });
  }
  const std::lock_guard lock(join_mutex_);
  scheduler_.user_threads.join();
  if (node_->lifetime() == Node::Lifetime::one_pool) node_->close();
}

bool MpiPool::advance(Transport& transport, std::span<const RankLoss> losses) {
  std::vector<std::pair<int, Message>> messages;
  {
    const Scheduler::Lock lock(scheduler_);
    for (const RankLoss& loss : losses.subspan(std::exchange(known_losses_, losses.size()))) {
      distributor_.lose(loss);
      enter_stage(loss.rank, Stage::closed);
    }
    if (have_all_reached(Stage::closed)) {
      scheduler_.user_threads.finish();
      return false;
    }
    const Clock::time_point now = Clock::now();
    is_advancing_ = true;
    scheduler_.handle_deadlines(now);
    is_advancing_ = false;
    if (scheduler_.next_deadline() <= now) wake_mpi_thread();
    for (std::size_t rank = 0; rank != ranks_; ++rank) {
      if (transport.is_busy(rank)) distributor_.note_busy(rank, now);
    }
    if (distributor_.abandon_overdue(now)) heard_.notify();

    // Even with no task left there may be something to kill: an initializer that is still running.
    const command::Close close{scheduler_.is_killing_all() || scheduler_.breakdown()};
    const bool sends_close = scheduler_.is_drained() && (!closing_ || closing_->kill != close.kill);
    if (!closing_) distributor_.distribute(now);
    if (sends_close) closing_ = close;
    for (std::size_t rank = 0; rank != ranks_; ++rank) {
      CommandWriter& commands = distributor_.commands_for(rank);
      if (sends_close) commands.add(close);
      if (commands.empty()) continue;
      commands.add(command::Time{now});
      messages.emplace_back(static_cast<int>(rank), commands.take());
      // The Transport drops a reply to a lost rank, so that will never release what the reply names.
      if (stages_[rank] == Stage::closed) scheduler_.user_threads.free_later(commands.take_lent_functions());
    }
  }
  for (auto& [rank, message] : messages) transport.send(rank, std::move(message));
  return true;
}

void MpiPool::enter_stage(std::size_t rank, Stage stage) {
  stages_[rank] = stage;
  if (stage == Stage::closed)
    scheduler_.user_threads.free_later(distributor_.commands_for(rank).take_lent_functions());
  heard_.notify();
}

bool MpiPool::have_all_reached(Stage stage) const noexcept {
  return std::ranges::all_of(stages_, [&](Stage reached) { return reached >= stage; });
}

void MpiPool::read_reports(std::size_t rank, const Message& reports) {
  const Clock::time_point now = Clock::now();
  const Scheduler::Lock lock(scheduler_);
  if (stages_[rank] == Stage::closed) throw BadReport("on a pool that it has closed");
  const auto find_function = [](FunctionId function) {
    std::shared_ptr<Extent> found = HostExtent::find(function);
    return found ? found : throw BadReport("a host function that does not exist");
  };
  try {
    for (MessageReader reader(reports, find_function); !reader.is_at_end();) {
      const auto report = reader.get<Report>();
      if (!report_handler_.try_accept(report, rank, reader, now)) accept(report, rank, reader);
    }
  } catch (const SerializationError&) {
    throw BadReport("in a message that was cut short");
  }
}

void MpiPool::accept(const Report& report, std::size_t rank, MessageReader& reader) {
  if (const auto* answer = std::get_if<report::Answer>(&report)) {
    distributor_.note(rank, *answer);
  } else if (const auto* opened = std::get_if<report::Opened>(&report);
             opened && stages_[rank] == Stage::opening) {
    if (opened->failed) opening_failure_ = reader.get_payload();
    enter_stage(rank, Stage::open);
  } else if (std::holds_alternative<report::Broken>(report)) {
    scheduler_.break_down(std::make_exception_ptr(BrokenExecutor(reader.get_string())));
  } else if (std::holds_alternative<report::Closed>(report) && closing_) {
    enter_stage(rank, Stage::closed);
  } else {
    throw BadReport("something out of turn");
  }
  heard_.notify();
}

}  // namespace isopool::detail::mpi
