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

/// Hands every item that has succeeded to the sink, and then throws the error of the first that has not.
void read_items(MapDriver& driver, const LoopSink& sink) {
  std::exception_ptr first_error;
  std::size_t first_failed = std::numeric_limits<std::size_t>::max();
  const auto read_all = [&] {
    while (driver.has_more()) {
      const ItemRun run = driver.fetch();
      Batch& batch = *run.batch;
      const ItemIndex alike = batch.has_errors() ? 1 : run.end - run.next;  // so many have surely ended alike
      for (ItemIndex item = run.next; item != run.end; item += alike) {
        if (batch.status(item) == Status::succeeded) {
          if (sink) sink(batch, item, item + alike);
        } else if (batch.first_index() + item < first_failed) {
          first_failed = batch.first_index() + item;
          first_error = batch.error(item);
        }
      }
    }
  };
  try {
    read_all();
  } catch (...) {
    driver.stop_and_wait();
    read_all();  // what has succeeded by now is written back too
    throw;
  }
  if (first_error) std::rethrow_exception(first_error);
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

bool overlap(Bytes one, Bytes other) noexcept {
  return std::less()(one.data(), std::to_address(other.end())) &&
         std::less()(other.data(), std::to_address(one.end()));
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
  if (std::ranges::adjacent_find(parts_, overlap) == parts_.end()) return;
  throw std::invalid_argument(
      "isopool: two elements or arguments that a task is to change overlap, so one change would be lost; "
      "give each once, and take by const reference what the task only reads");
}

void refuse_shifted_overlap(Bytes written, Bytes read) {
  const bool is_same = written.data() == read.data() && written.size() == read.size();
  if (is_same || !overlap(written, read)) return;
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
