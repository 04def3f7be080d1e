#pragma once

#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>

#include "future/goals.hpp"
#include "isopool/detail/map/map_reader.hpp"
#include "map/batch_sizer.hpp"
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

  [[nodiscard]] bool has_ended() const noexcept { return ended_; }
  [[nodiscard]] bool left_input_unread() const noexcept { return left_input_unread_; }
  [[nodiscard]] std::size_t unread_count() const noexcept { return ended_ ? 0 : submitted_ - read_; }
  [[nodiscard]] const std::shared_ptr<MapControl>& control() const noexcept { return control_; }

 private:
  [[nodiscard]] std::size_t window() const noexcept;
  [[nodiscard]] std::size_t refill_step() const noexcept;
  [[nodiscard]] Deadline items_deadline() const noexcept { return task_options_.deadline.value_or(never); }
  void refill();
  void submit_up_to(std::size_t target, Deadline deadline, ReadTimer* timer);
  void drop_input_if_interrupted();
  void submit(const std::shared_ptr<Batch>& batch, const std::exception_ptr& failure);
  void retire_last_run();
  [[nodiscard]] bool has_settled_item() const;
  [[nodiscard]] std::optional<ItemRun> find_settled();
  void list_goals(Goals& goals) const;
  [[nodiscard]] std::exception_ptr timeout_error() const;
  void end() noexcept;

  std::shared_ptr<Backend> backend_;
  std::shared_ptr<MapState> state_;
  std::shared_ptr<MapControl> control_;
  std::unique_ptr<MapInput> input_;  // null once exhausted
  TaskName task_name_;
  TaskOptions task_options_;
  Timeout timeout_;
  Deadline deadline_;
  std::optional<std::size_t> buffer_size_;
  std::optional<std::size_t> total_;  // known from the start, or once the input is exhausted
  bool is_windowed_;
  BatchSizer batch_sizer_;

  std::map<std::size_t, std::shared_ptr<Batch>> unread_;  // by first index
  std::size_t submitted_ = 0;
  std::size_t read_ = 0;
  ItemRun last_run_;
  /// Ends the map once the items before it have been read.
  std::exception_ptr error_;
  bool input_is_slow_ = false;
  bool left_input_unread_ = false;
  bool was_read_ = false;
  bool ended_ = false;
};

}  // namespace isopool::detail
