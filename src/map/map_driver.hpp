#pragma once

#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>

#include "future/goals.hpp"
#include "isopool/detail/map/map_reader.hpp"
#include "map/batch_sizer.hpp"
#include "map/grouping.hpp"
#include "map/map_control.hpp"
#include "map/map_state.hpp"
#include "map/read_timer.hpp"

namespace isopool::detail {

/// Feeds a map's input to the pool and finds its settled items. All of it runs on the reader's thread.
class MapDriver {
 public:
  MapDriver(std::shared_ptr<Backend> backend, const MapOptions& options, std::unique_ptr<MapInput> input);
  MapDriver(const MapDriver&) = delete;
  MapDriver& operator=(const MapDriver&) = delete;
  ~MapDriver();

  /// Both take it that the run last fetched has been read.
  [[nodiscard]] bool has_more();
  [[nodiscard]] ItemRun fetch();

  /// Whether those two would return or throw without a wait. It takes the same for granted.
  [[nodiscard]] bool is_ready();
  /// How many items come after the run last fetched, if the length was known from the start.
  [[nodiscard]] std::optional<std::size_t> count_unfetched() const noexcept;

  // For a loop, which a failure of `fetch()` does not end.

  /// Stops the items that are left, or kills them once the deadline has passed, and waits until none is
  /// running. After that they can be fetched, and nothing more is thrown for the map as a whole.
  void stop_and_wait() noexcept;
  /// Takes the batch of the run last fetched. Its items stay in the window until they are released.
  [[nodiscard]] std::shared_ptr<Batch> withhold();
  void release(Batch& withheld) noexcept { withheld_ -= withheld.job().size; }
  /// Null unless the map will end before its input has.
  [[nodiscard]] const std::exception_ptr& error() const noexcept { return error_; }

  [[nodiscard]] bool has_ended() const noexcept { return ended_; }
  [[nodiscard]] bool left_input_unread() const noexcept { return left_input_unread_; }
  [[nodiscard]] std::size_t unread_count() const noexcept { return ended_ ? 0 : submitted_ - read_; }
  [[nodiscard]] const std::shared_ptr<MapControl>& control() const noexcept { return control_; }

 private:
  struct TimeLimit {
    Timeout timeout;
    Deadline deadline;
  };

  [[nodiscard]] bool is_starved() const noexcept { return awaited_source_ != nullptr; }
  /// Whether all of the input, or very much of it, is submitted at once. Its length is then known.
  [[nodiscard]] bool reads_far_ahead() const noexcept { return !is_windowed_ || is_weightless_; }
  [[nodiscard]] std::size_t window() const noexcept;
  [[nodiscard]] std::size_t refill_step() const noexcept;
  [[nodiscard]] Deadline items_deadline() const noexcept { return task_options_.deadline.value_or(never); }
  void follow(MapDriver& source);
  [[nodiscard]] MapInput::Fill read_input(std::size_t wanted, std::size_t granule, ReadTimer* timer);
  void refill();
  void submit_up_to(std::size_t target, Deadline deadline, ReadTimer* timer);
  void drop_input() noexcept;
  void adopt_deadline_of_later_stages() noexcept;
  void drop_input_if_interrupted();
  void submit(const std::shared_ptr<Batch>& batch, const std::exception_ptr& failure);
  void retire_last_run();
  [[nodiscard]] bool has_settled_item() const;
  [[nodiscard]] std::optional<ItemRun> find_settled();
  /// Submits what its sources finish meanwhile. Returns false if the deadline passes first.
  template <class Condition>
  [[nodiscard]] bool await(Condition holds);
  /// The earliest of its own and that of the source that it waits for.
  [[nodiscard]] Deadline next_deadline() const;
  void list_goals(Goals& goals) const;
  [[nodiscard]] std::exception_ptr timeout_error() const;
  void interrupt_unread(Interruption how) noexcept;
  void end() noexcept;

  TaskName task_name_;
  MapUse use_;
  std::optional<std::size_t> total_;    // known from the start, or once the input is exhausted
  bool is_sized_ = total_.has_value();  // from the start, and not because the window has reached the end
  bool is_weightless_;                  // its items take no memory, either as arguments or as results
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<MapState> state_;
  std::shared_ptr<MapControl> control_;
  std::unique_ptr<MapInput> input_;  // null once exhausted
  TaskOptions task_options_;
  int own_priority_ = task_options_.priority;  // as the user gave it
  TimeLimit limit_;  // the next stage's, while that reads this map and has less time
  TimeLimit own_limit_ = limit_;
  std::optional<std::size_t> buffer_size_;
  bool is_windowed_;
  std::optional<Grouping> grouping_;  // if so, each batch is a group
  BatchSizer batch_sizer_;

  std::map<std::size_t, std::shared_ptr<Batch>> unread_;  // by first index
  std::size_t submitted_ = 0;
  std::size_t read_ = 0;
  std::size_t withheld_ = 0;
  ItemRun last_run_;
  /// Ends the map once the items before it have been read.
  std::exception_ptr error_;
  bool input_is_slow_ = false;
  MapReader* awaited_source_ = nullptr;  // has no result for the room in the window; it goes with `input_`
  bool left_input_unread_ = false;
  bool was_read_ = false;
  bool ended_ = false;
};

}  // namespace isopool::detail
