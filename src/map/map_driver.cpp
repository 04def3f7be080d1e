#include "map/map_driver.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <stdexcept>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "future/watched_wait.hpp"
#include "isopool/errors.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail {
namespace {

constexpr std::size_t widest_window = 16384;  // items a worker, unless the user sets a size

/// The earliest deadline of the maps that are dropping their input on this thread. It reaches the sources
/// that end with that input, at any depth, and none that the program still holds.
constinit thread_local Deadline deadline_of_later_stages = never;

}  // namespace

MapDriver::MapDriver(std::shared_ptr<Backend> backend, const MapOptions& options,
                     std::unique_ptr<MapInput> input)
    : task_name_(input->task_name),
      use_(input->use),
      total_(input->size()),
      is_weightless_(input->travels_as_count && use_ != MapUse::map && is_sized_),
      backend_(std::move(backend)),
      state_(std::make_shared<MapState>(
          has_groups(use_) ? 1 : options.chunk_size,
          is_weightless_ ? ChunkSizer::largest_weightless : ChunkSizer::largest_adaptive,
          options.ordered && use_ == MapUse::map)),
      control_(std::make_shared<MapControl>(backend_, state_->changed)),
      input_(std::move(input)),
      task_options_(options.task),
      limit_{options.timeout, deadline_after(options.timeout)},
      buffer_size_(options.buffer_size),
      is_windowed_(buffer_size_ || !is_sized_ || use_ != MapUse::map || !input_->sources.empty()) {
  if (options.chunk_size == 0U || options.buffer_size == 0U) {
    throw std::invalid_argument("isopool: chunk_size and buffer_size must be at least 1, or else left unset");
  }
  backend_->check_open();
  if (options.on_progress)
    state_->progress = std::make_shared<MapProgress>(options.on_progress, total_, scheduler_of(*backend_));
  if (has_groups(use_)) grouping_.emplace(use_, total_, options.chunk_size);
  for (MapReader* const source : input_->sources) follow(source->driver());
  if (state_->chunk_sizer.adapts() && reads_far_ahead())
    state_->chunk_sizer.start_from(scheduler_of(*backend_).chunk_history.size_for(task_name_));
  if (is_windowed_) {
    refill();
  } else {
    submit_up_to(std::numeric_limits<std::size_t>::max(), limit_.deadline, nullptr);
    state_->chunk_sizer.set_coming(0);
  }
  if (total_ == 0U) end();
}

MapDriver::~MapDriver() {
  if (!backend_->is_inherited() && (was_read_ || is_windowed_)) end();
}

void MapDriver::follow(MapDriver& source) {
  source.state_->changed->forward_to(state_->changed);
  if (!source.was_read_) {
    // An item keeps its index from stage to stage, and a sum must not depend on what finishes first.
    const os::LockGuard lock(source.state_->mutex);
    source.state_->ordered = true;
    source.state_->completed.clear();
  }
  // On one pool, these items would otherwise queue behind all of the source's.
  const int ahead = std::min(source.task_options_.priority, std::numeric_limits<int>::max() - 1) + 1;
  if (source.backend_ == backend_ && task_options_.priority >= source.own_priority_)
    task_options_.priority = std::max(task_options_.priority, ahead);
}

MapInput::Fill MapDriver::read_input(std::size_t wanted, std::size_t granule, ReadTimer* timer) {
  // A chunk that has been begun waits for the sources, so they keep to this map's deadline meanwhile.
  for (MapReader* const source : input_->sources) {
    if (limit_.deadline < source->driver().limit_.deadline) source->driver().limit_ = limit_;
  }
  MapInput::Fill fill = input_->fill(wanted, granule, timer);
  for (MapReader* const source : input_->sources) source->driver().limit_ = source->driver().own_limit_;
  return fill;
}

std::size_t MapDriver::window() const noexcept {
  if (buffer_size_) return *buffer_size_;
  const auto workers = static_cast<std::size_t>(backend_->max_workers());
  // The reader of items that take no memory can sleep for milliseconds at a time. A fold's sums take some.
  if (grouping_)
    return (is_weightless_ && use_ == MapUse::reduce ? 256 : 4) * grouping_->size_at(submitted_) * workers;
  if (is_weightless_)
    return 16 * std::size_t{std::max(state_->chunk_sizer.size(), ChunkSizer::largest_weightless)} * workers;
  // Enough slices to keep the workers busy while the reader is away. Only cheap items make large slices.
  const std::size_t slices_per_worker = state_->chunk_sizer.adapts() ? 16 : 4;
  const std::size_t items = std::max<std::size_t>(slices_per_worker * state_->chunk_sizer.size(), 16);
  return (state_->chunk_sizer.adapts() ? std::min(items, widest_window) : items) * workers;
}

/// A wide window is topped up in quarters, so that its items still travel in batches.
std::size_t MapDriver::refill_step() const noexcept {
  return window() >= 8 * static_cast<std::size_t>(backend_->max_workers()) ? window() / 4 : 1;
}

void MapDriver::drop_input() noexcept {
  const Deadline before =
      std::exchange(deadline_of_later_stages, std::min(deadline_of_later_stages, limit_.deadline));
  input_.reset();
  deadline_of_later_stages = before;
}

/// Cancelling a batch may wait for a rank, but only until the batch's `map_deadline`.
void MapDriver::adopt_deadline_of_later_stages() noexcept {
  if (deadline_of_later_stages >= own_limit_.deadline || unread_.empty()) return;
  const Scheduler::Lock lock(scheduler_of(*backend_));
  for (const auto& [first_index, batch] : unread_) {
    if (const auto& extras = batch->job().extras)
      extras->map_deadline = std::min(extras->map_deadline, deadline_of_later_stages);
  }
}

void MapDriver::drop_input_if_interrupted() {
  if (!input_ || !control_->is_interrupted()) return;
  drop_input();
  left_input_unread_ = true;
}

void MapDriver::refill() {
  drop_input_if_interrupted();
  awaited_source_ = nullptr;
  const std::size_t passed = read_ - withheld_;
  const std::size_t ahead = submitted_ - passed;
  if (!input_ || window() - std::min(ahead, window()) < refill_step()) return;
  if (submitted_ != 0 && has_passed(limit_.deadline)) {
    error_ = timeout_error();
    drop_input();
    return;
  }
  const std::size_t target = passed + std::min(window(), std::numeric_limits<std::size_t>::max() - passed);
  // A finished result waits for one period of reading at most, and for none if a single item outlasts a
  // period.
  if (input_is_slow_ && has_settled_item()) return;
  for (bool goes_on = true; goes_on;) {
    ReadTimer timer(*control_);
    // Under max_pending, wait for room only if there is nothing to read meanwhile.
    if (submitted_ == read_ && backend_->is_bounded()) submit_up_to(submitted_ + 1, limit_.deadline, &timer);
    submit_up_to(target, at_once, &timer);
    input_is_slow_ = timer.found_input_slow();
    goes_on = timer.is_over() && input_ && !is_starved() && submitted_ < target && !has_settled_item() &&
              !has_passed(limit_.deadline);
  }
}

void MapDriver::submit_up_to(std::size_t target, Deadline deadline, ReadTimer* timer) {
  ChunkSizer& chunk_sizer = state_->chunk_sizer;
  try {
    while (input_ && !is_starved() && submitted_ < target && (timer == nullptr || !timer->is_over())) {
      const std::size_t granule = grouping_              ? grouping_->size_at(submitted_)
                                  : chunk_sizer.adapts() ? 1
                                                         : chunk_sizer.size();
      const std::size_t usual = batch_sizer_.next(submitted_, backend_->max_workers());
      const std::size_t wanted =
          grouping_ ? 1 : std::min(std::max(usual / granule, std::size_t{1}) * granule, target - submitted_);
      // The room is not held while the input is read: that may block, or itself submit to this pool.
      std::size_t room = Reservation(*backend_, wanted, std::min(deadline, items_deadline())).count();
      if (room == 0 && has_passed(items_deadline())) room = wanted;  // they fail at once, and need none
      if (room == 0) {
        if (deadline == at_once) return;
        std::rethrow_exception(timeout_error());
      }
      drop_input_if_interrupted();
      if (!input_) return;
      const Clock::time_point start = Clock::now();
      const MapInput::Fill fill = read_input(grouping_ ? granule : room, granule, timer);
      const std::size_t count = fill.batch ? fill.batch->job().size : 0;
      awaited_source_ = fill.awaited_source;
      if (count != 0) batch_sizer_.observe(count, Clock::now() - start, chunk_sizer.largest());
      if (reads_far_ahead()) chunk_sizer.set_coming(*total_ - std::min(*total_, submitted_ + count));
      if (fill.batch) submit(fill.batch, nullptr);
      if (fill.unsendable) submit(fill.unsendable, fill.save_error);
      error_ = fill.input_error;
      if (fill.exhausted) total_ = submitted_;
      if (error_ || submitted_ == total_) drop_input();
    }
  } catch (const TimeoutError&) {
    error_ = std::current_exception();
    drop_input();
  } catch (...) {
    if (submitted_ == 0) throw;
    error_ = std::current_exception();
    drop_input();
  }
}

void MapDriver::submit(const std::shared_ptr<Batch>& batch, const std::exception_ptr& failure) {
  // Any room will do. Waiting for all of it would starve behind threads that take it one task at a time.
  Reservation room(*backend_, grouping_ ? 1 : batch->job().size, std::min(limit_.deadline, items_deadline()));
  if (room.count() == 0 && !has_passed(items_deadline())) std::rethrow_exception(timeout_error());
  batch->job().backend = backend_.get();
  apply_options(batch->job(), task_options_, task_name_);
  const auto entry = unread_.emplace_hint(unread_.end(), submitted_, batch);
  try {
    JobExtras& extras = extras_for(batch->job());
    extras.chunk_sizer = &state_->chunk_sizer;
    extras.first_index = submitted_;
    extras.map_deadline = limit_.deadline;
    extras.named_task = input_->named_task;
    extras.terms.is_group = grouping_.has_value();
    if (extras.reports && use_ != MapUse::map) extras.reports->are_kept = false;
    control_->add(submitted_, batch);  // first, or an item could start after a kill() that has returned
    batch->open(batch, state_, submitted_);
    if (input_->delays_exit) batch->exit_delay.begin();
    room.enqueue(OwnedJob(&batch->job()), failure);
  } catch (...) {
    control_->remove(submitted_);
    unread_.erase(entry);
    throw;
  }
  submitted_ += batch->job().size;
}

void MapDriver::retire_last_run() {
  const auto [batch, first, end, plain_end, slots] = std::exchange(last_run_, {});
  if (batch == nullptr) return;
  read_ += end - first;
  batch->items_read += end - first;
  if (batch->items_read != batch->job().size) return;
  control_->remove(batch->first_index());
  unread_.erase(batch->first_index());
}

template <class Condition>
bool MapDriver::await(Condition holds) {
  for (;;) {
    Wait wait = state_->changed->watch();
    if (is_starved()) refill();
    if (holds()) return true;
    wait.deadline = next_deadline();
    Goals goals(use_ == MapUse::map ? Goals::Need::any : Goals::Need::each_in_turn,
                [this](Goals& list) { list_goals(list); });
    if (state_->ordered && read_ < submitted_) {
      Batch& oldest = *unread_.begin()->second;
      goals.set_needed_item(oldest.job(), oldest.items_read);
    }
    if (!WatchedWait("the next result of a map", goals).sleep(wait, backend_.get()) &&
        has_passed(limit_.deadline))
      return false;
  }
}

Deadline MapDriver::next_deadline() const {
  if (!is_starved() || !input_) return limit_.deadline;
  return std::min(limit_.deadline, awaited_source_->driver().next_deadline());
}

bool MapDriver::is_ready() {
  if (ended_) return true;
  was_read_ = true;
  retire_last_run();
  if (is_windowed_) refill();
  return (read_ == submitted_ && !is_starved()) || has_settled_item() || state_->has_lost_items ||
         has_passed(limit_.deadline);
}

bool MapDriver::has_more() {
  if (ended_) return false;
  retire_last_run();
  if (is_windowed_) refill();
  // Only a source can say whether there is another item.
  if (is_starved() && !await([&] { return read_ < submitted_ || !is_starved(); })) error_ = timeout_error();
  if (read_ < submitted_ || error_) return true;
  end();
  return false;
}

std::optional<std::size_t> MapDriver::count_unfetched() const noexcept {
  if (ended_ || !is_sized_) return std::nullopt;
  return *total_ - read_ - (last_run_.end - last_run_.next);
}

bool MapDriver::has_settled_item() const {
  if (read_ == submitted_) return false;
  if (state_->ordered) {
    const Batch& batch = *unread_.begin()->second;
    return batch.status(batch.items_read) != Status::pending;
  }
  const os::LockGuard lock(state_->mutex);
  return !state_->completed.empty();
}

std::optional<ItemRun> MapDriver::find_settled() {
  // A run ends where the window is next topped up.
  const auto longest =
      static_cast<ItemIndex>(std::min(is_windowed_ ? refill_step() : submitted_, ChunkSizer::largest_fixed));
  if (state_->ordered) {
    Batch& batch = *unread_.begin()->second;
    const ItemIndex next = batch.items_read;
    const ItemRun run{&batch, next, std::min(batch.first_pending(next), next + longest)};
    return run.end != run.next ? std::optional(run) : std::nullopt;
  }
  const os::LockGuard lock(state_->mutex);
  if (state_->completed.empty()) return std::nullopt;
  ItemRun& oldest = state_->completed.front();
  const ItemRun run{oldest.batch, oldest.next, std::min(oldest.end, oldest.next + longest)};
  oldest.next = run.end;
  if (oldest.next == oldest.end) state_->completed.pop_front();
  return run;
}

void MapDriver::list_goals(Goals& goals) const {
  for (const auto& [first_index, batch] : unread_) goals.add(batch->job());
  if (is_starved() && input_) awaited_source_->driver().list_goals(goals);
}

ItemRun MapDriver::fetch() {
  was_read_ = true;
  if (has_more()) {
    std::optional<ItemRun> run;
    if (read_ < submitted_ && !await([&] { return (run = find_settled()) || state_->has_lost_items; })) {
      error_ = timeout_error();
    } else if (run) {
      return last_run_ = *run;
    } else if (state_->has_lost_items) {
      error_ = out_of_memory();
    }
    if (use_ == MapUse::map) end();
  }
  if (error_) std::rethrow_exception(error_);
  throw InvalidStateError("the map has no more results");
}

std::shared_ptr<Batch> MapDriver::withhold() {
  std::shared_ptr<Batch> batch = unread_.at(last_run_.batch->first_index());
  withheld_ += batch->job().size;
  return batch;
}

void MapDriver::interrupt_unread(Interruption how) noexcept {
  // From the back, or each cancellation would only send the next batch to the workers.
  for (const auto& [first_index, batch] : unread_ | std::views::reverse)
    backend_->interrupt(batch->job(), how);
}

void MapDriver::stop_and_wait() noexcept {
  drop_input();
  error_ = nullptr;
  // An item of for_each that returned early would count as a success, so only a group is asked to stop.
  if (has_passed(limit_.deadline)) {
    interrupt_unread(Interruption::kill);
  } else {
    interrupt_unread(grouping_ ? Interruption::stop : Interruption::cancel);
  }
  // Items may be using the caller's data, so this wait is one that no Deadlock can end.
  Goals goals(Goals::Need::each_in_turn, [this](Goals& list) { list_goals(list); });
  WatchedWait watch(goals);
  for (const auto& [first_index, batch] : unread_) {
    for (;;) {
      const Wait wait = state_->changed->watch(limit_.deadline);
      if (batch->first_pending(0) >= batch->job().size) break;
      if (watch.sleep(wait, backend_.get())) continue;
      limit_.deadline = never;
      interrupt_unread(Interruption::kill);
    }
  }
  limit_.deadline = never;
}

std::exception_ptr MapDriver::timeout_error() const {
  if (use_ != MapUse::map)
    return std::make_exception_ptr(
        TimeoutError("the loop was not finished after " + describe(limit_.timeout.duration())));
  return std::make_exception_ptr(TimeoutError("the map was not finished after " +
                                              describe(limit_.timeout.duration()) + ": " +
                                              std::to_string(read_) + " results had been read"));
}

void MapDriver::end() noexcept {
  if (std::exchange(ended_, true)) return;
  adopt_deadline_of_later_stages();
  drop_input();
  interrupt_unread(Interruption::cancel);
  unread_.clear();
  if (state_->chunk_sizer.adapts())
    scheduler_of(*backend_).chunk_history.remember(task_name_, state_->chunk_sizer.size());
  if (state_->progress) state_->progress->finish(total_);
}

}  // namespace isopool::detail
