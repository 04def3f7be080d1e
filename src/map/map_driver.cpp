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

}  // namespace

MapDriver::MapDriver(std::shared_ptr<Backend> backend, const MapOptions& options,
                     std::unique_ptr<MapInput> input)
    : backend_(std::move(backend)),
      state_(std::make_shared<MapState>(options)),
      control_(std::make_shared<MapControl>(backend_)),
      input_(std::move(input)),
      task_name_(input_->task_name),
      task_options_(options.task),
      timeout_(options.timeout),
      deadline_(deadline_after(options.timeout)),
      buffer_size_(options.buffer_size),
      total_(input_->size()),
      is_windowed_(buffer_size_ || !total_) {
  if (options.chunk_size == 0U || options.buffer_size == 0U) {
    throw std::invalid_argument("isopool: chunk_size and buffer_size must be at least 1, or else left unset");
  }
  backend_->check_open();
  if (options.on_progress)
    state_->progress = std::make_shared<MapProgress>(options.on_progress, total_, scheduler_of(*backend_));
  if (is_windowed_) {
    refill();
  } else {
    if (state_->chunk_sizer.adapts())
      state_->chunk_sizer.start_from(scheduler_of(*backend_).chunk_history.size_for(task_name_));
    submit_up_to(std::numeric_limits<std::size_t>::max(), deadline_, nullptr);
    state_->chunk_sizer.set_coming(0);
  }
  if (total_ == 0U) end();
}

MapDriver::~MapDriver() {
  if (!backend_->is_inherited() && (was_read_ || is_windowed_)) end();
}

std::size_t MapDriver::window() const noexcept {
  if (buffer_size_) return *buffer_size_;
  // Enough slices to keep the workers busy while the reader is away. Only cheap items make large slices.
  const std::size_t slices_per_worker = state_->chunk_sizer.adapts() ? 16 : 4;
  const std::size_t items = std::max<std::size_t>(slices_per_worker * state_->chunk_sizer.size(), 16);
  return (state_->chunk_sizer.adapts() ? std::min(items, widest_window) : items) *
         static_cast<std::size_t>(backend_->max_workers());
}

/// A wide window is topped up in quarters, so that its items still travel in batches.
std::size_t MapDriver::refill_step() const noexcept {
  return window() >= 8 * static_cast<std::size_t>(backend_->max_workers()) ? window() / 4 : 1;
}

void MapDriver::drop_input_if_interrupted() {
  if (!input_ || !control_->is_interrupted()) return;
  input_.reset();
  left_input_unread_ = true;
}

void MapDriver::refill() {
  drop_input_if_interrupted();
  const std::size_t ahead = submitted_ - read_;
  if (!input_ || window() - std::min(ahead, window()) < refill_step()) return;
  if (submitted_ != 0 && has_passed(deadline_)) {
    error_ = timeout_error();
    input_.reset();
    return;
  }
  const std::size_t target = read_ + std::min(window(), std::numeric_limits<std::size_t>::max() - read_);
  // A finished result waits for one period of reading at most, and for none if a single item outlasts a
  // period.
  if (input_is_slow_ && has_settled_item()) return;
  for (bool goes_on = true; goes_on;) {
    ReadTimer timer(*control_);
    // Under max_pending, wait for room only if there is nothing to read meanwhile.
    if (submitted_ == read_ && backend_->is_bounded()) submit_up_to(submitted_ + 1, deadline_, &timer);
    submit_up_to(target, at_once, &timer);
    input_is_slow_ = timer.found_input_slow();
    goes_on =
        timer.is_over() && input_ && submitted_ < target && !has_settled_item() && !has_passed(deadline_);
  }
}

void MapDriver::submit_up_to(std::size_t target, Deadline deadline, ReadTimer* timer) {
  const ChunkSizer& chunk_sizer = state_->chunk_sizer;
  const std::size_t granule = chunk_sizer.adapts() ? 1 : chunk_sizer.size();
  try {
    while (input_ && submitted_ < target && (timer == nullptr || !timer->is_over())) {
      const std::size_t usual = batch_sizer_.next(submitted_, backend_->max_workers());
      const std::size_t wanted =
          std::min(std::max(usual / granule, std::size_t{1}) * granule, target - submitted_);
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
      const MapInput::Fill fill = input_->fill(room, granule, timer);
      const std::size_t count = fill.batch ? fill.batch->job().size : 0;
      batch_sizer_.observe(count, Clock::now() - start);
      if (!is_windowed_) state_->chunk_sizer.set_coming(*total_ - std::min(*total_, submitted_ + count));
      if (fill.batch) submit(fill.batch, nullptr);
      if (fill.unsendable) submit(fill.unsendable, fill.save_error);
      error_ = fill.input_error;
      if (fill.exhausted) total_ = submitted_;
      if (error_ || submitted_ == total_) input_.reset();
    }
  } catch (const TimeoutError&) {
    error_ = std::current_exception();
    input_.reset();
  } catch (...) {
    if (submitted_ == 0) throw;
    error_ = std::current_exception();
    input_.reset();
  }
}

void MapDriver::submit(const std::shared_ptr<Batch>& batch, const std::exception_ptr& failure) {
  // Any room will do. Waiting for all of it would starve behind threads that take it one task at a time.
  Reservation room(*backend_, batch->job().size, std::min(deadline_, items_deadline()));
  if (room.count() == 0 && !has_passed(items_deadline())) std::rethrow_exception(timeout_error());
  batch->job().backend = backend_.get();
  apply_options(batch->job(), task_options_, task_name_);
  const auto entry = unread_.emplace_hint(unread_.end(), submitted_, batch);
  try {
    extras_for(batch->job()).chunk_sizer = &state_->chunk_sizer;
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

bool MapDriver::has_more() {
  if (ended_) return false;
  retire_last_run();
  if (is_windowed_) refill();
  if (read_ < submitted_ || error_) return true;
  end();
  return false;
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
}

ItemRun MapDriver::fetch() {
  was_read_ = true;
  if (has_more()) {
    Goals goals(Goals::Need::any, [this](Goals& list) { list_goals(list); });
    for (WatchedWait watch("the next result of a map", goals); read_ < submitted_;) {
      const Wait wait = state_->changed.watch(deadline_);
      if (const std::optional<ItemRun> run = find_settled()) return last_run_ = *run;
      if (state_->has_lost_items) {
        error_ = out_of_memory();
        break;
      }
      if (!watch.sleep(wait, backend_.get())) {
        error_ = timeout_error();
        break;
      }
    }
    end();
  }
  if (error_) std::rethrow_exception(error_);
  throw InvalidStateError("the map has no more results");
}

std::exception_ptr MapDriver::timeout_error() const {
  return std::make_exception_ptr(TimeoutError("the map was not finished after " +
                                              describe(timeout_.duration()) + ": " + std::to_string(read_) +
                                              " results had been read"));
}

void MapDriver::end() noexcept {
  if (std::exchange(ended_, true)) return;
  input_.reset();
  // From the back, or each cancellation would only send the next batch to the workers.
  for (const auto& [first_index, batch] : unread_ | std::views::reverse) {
    backend_->interrupt(batch->job(), Interruption::cancel);
  }
  unread_.clear();
  if (state_->chunk_sizer.adapts())
    scheduler_of(*backend_).chunk_history.remember(task_name_, state_->chunk_sizer.size());
  if (state_->progress) state_->progress->finish(total_);
}

}  // namespace isopool::detail
