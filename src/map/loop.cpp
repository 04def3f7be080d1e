#include "isopool/detail/map/loop.hpp"

#include <algorithm>
#include <exception>
#include <limits>
#include <map>
#include <stdexcept>
#include <utility>

#include "isopool/errors.hpp"
#include "map/map_driver.hpp"

namespace isopool::detail {
namespace {

/// Hands every item that has succeeded to the sink, and finds the first that has not.
class ItemReader {
 public:
  ItemReader(MapDriver& driver, const LoopSink& sink) noexcept : driver_(driver), sink_(sink) {}

  void read_all() {
    while (driver_.has_more()) {
      const ItemRun run = driver_.fetch();
      if (run.batch->has_errors()) {
        for (ItemIndex item = run.next; item != run.end; ++item) read(*run.batch, item, item + 1);
      } else {
        read(*run.batch, run.next, run.end);
      }
    }
  }

  std::exception_ptr first_error;

 private:
  /// The items have all ended alike.
  void read(Batch& batch, ItemIndex first, ItemIndex end) {
    if (batch.status(first) == Status::succeeded) {
      if (sink_) sink_(batch, first, end);
    } else if (batch.first_index() + first < first_failed_) {
      first_failed_ = batch.first_index() + first;
      first_error = batch.error(first);
    }
  }

  MapDriver& driver_;
  const LoopSink& sink_;
  std::size_t first_failed_ = std::numeric_limits<std::size_t>::max();
};

void read_items(MapDriver& driver, const LoopSink& sink) {
  ItemReader reader(driver, sink);
  try {
    reader.read_all();
  } catch (...) {
    driver.stop_and_wait();
    reader.read_all();  // what has succeeded by now is written back too
    throw;
  }
  if (reader.first_error) std::rethrow_exception(reader.first_error);
}

/// Groups are fetched as they finish, so that a failure is seen at once, and then wait here for their turn.
void read_groups(MapDriver& driver, const LoopSink& sink) try {
  std::map<std::size_t, std::shared_ptr<Batch>> finished;  // by first index
  for (std::size_t next_index = 0; driver.has_more();) {
    const ItemRun run = driver.fetch();
    for (ItemIndex item = run.next; run.batch->has_errors() && item != run.end; ++item) {
      if (const std::exception_ptr error = run.batch->error(item)) std::rethrow_exception(error);
    }
    if (driver.error()) std::rethrow_exception(driver.error());
    if (run.end == run.batch->job().size) finished.emplace(run.batch->first_index(), driver.withhold());
    for (; !finished.empty() && finished.begin()->first == next_index; finished.erase(finished.begin())) {
      Batch& group = *finished.begin()->second;
      sink(group, group.job().size - 1, group.job().size);
      next_index += group.job().size;
      driver.release(group);
    }
  }
} catch (...) {
  driver.stop_and_wait();
  throw;
}

}  // namespace

void run_loop(std::shared_ptr<Backend> backend, const MapOptions& options, std::unique_ptr<MapInput> input,
              const LoopSink& sink) {
  const auto read = input->use == MapUse::for_each ? &read_items : &read_groups;
  MapDriver driver(std::move(backend), options, std::move(input));
  read(driver, sink);
}

void WrittenMemory::add(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (!parts_.empty() && std::to_address(parts_.back().end()) == bytes.data()) {
    parts_.back() = {parts_.back().data(), parts_.back().size() + bytes.size()};
  } else {
    parts_.push_back(bytes);
  }
}

void WrittenMemory::require_disjoint() {
  std::ranges::sort(parts_, {}, [](Bytes part) { return part.data(); });
  const auto overlap = [](Bytes lower, Bytes upper) {
    return std::less()(upper.data(), std::to_address(lower.end()));
  };
  if (std::ranges::adjacent_find(parts_, overlap) == parts_.end()) return;
  throw std::invalid_argument(
      "isopool: two elements or arguments that a task is to change overlap, so one change would be lost; "
      "give "
      "each once, and take by const reference what the task only reads");
}

void refuse_shifted_overlap(Bytes written, Bytes read) {
  const auto starts_before_end = [](Bytes one, Bytes other) {
    return std::less()(one.data(), std::to_address(other.end()));
  };
  if (!starts_before_end(written, read) || !starts_before_end(read, written)) return;
  if (written.data() == read.data() && written.size() == read.size()) return;
  throw std::invalid_argument(
      "isopool: an item of for_each would read an element that another item changes; read from a copy");
}

void refuse_retries_in_place(const MapOptions& options) {
  if (options.task.retries <= 0) return;
  throw std::invalid_argument(
      "isopool: for_each changes a SharedArray in place, so a retry would start from a half-changed element; "
      "leave retries at 0, or pass a std::span of the array, whose elements are copied");
}

TaskOptions options_for_combining(const MapOptions& options, std::size_t sums, Deadline deadline) noexcept {
  const TaskOptions& items = options.task;
  TaskOptions own{.retries = items.retries,
                  .priority = std::min(items.priority, std::numeric_limits<int>::max() - 1) + 1,
                  .deadline = items.deadline,
                  .tag = items.tag};
  if (deadline < own.deadline.value_or(never)) own.deadline = deadline;
  if (!items.timeout.is_never()) own.timeout = std::chrono::duration<double>(items.timeout.duration()) * sums;
  return own;
}

void await_combining(FutureCore& task, Deadline deadline) {
  if (task.await_exception({}) && has_passed(deadline))
    throw TimeoutError("the loop's timeout passed while its sums were being combined");
}

}  // namespace isopool::detail
