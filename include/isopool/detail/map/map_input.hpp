#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/broadcast.hpp"
#include "isopool/detail/codec/task_name.hpp"
#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/map/batch.hpp"

namespace isopool::detail {

/// Can end the reading of a batch early.
class FillLimit {
 public:
  /// Asked after each item. Unless the map was stopped, the answer is no within a chunk.
  [[nodiscard]] virtual bool is_reached(bool at_chunk_end) noexcept = 0;

 protected:
  ~FillLimit() = default;
};

/// Turns a map's ranges into batches.
class MapInput {
 public:
  struct Fill {
    std::shared_ptr<Batch> batch;       // null if no item could be added
    std::shared_ptr<Batch> unsendable;  // of the item after those, if it could not be saved
    std::exception_ptr save_error;
    std::exception_ptr input_error;  // ends the input
    bool exhausted = false;
  };

  MapInput() = default;
  MapInput(const MapInput&) = delete;
  MapInput& operator=(const MapInput&) = delete;
  virtual ~MapInput() = default;

  /// The number of items, where that is known at the start.
  [[nodiscard]] virtual std::optional<std::size_t> size() = 0;
  /// Reads up to `wanted` items. Stops early, at a multiple of `granule`, if they are large. `limit` may be
  /// null.
  [[nodiscard]] virtual Fill fill(std::size_t wanted, std::size_t granule, FillLimit* limit) = 0;

  /// Whether each batch is to have its ExitDelay.
  bool delays_exit = false;
  TaskName task_name;
};

/// One of a map's ranges: borrowed if `Range` is a reference, and owned otherwise.
template <class Range>
class InputCursor {
  using Reference = std::ranges::range_reference_t<Range>;
  using Value = std::ranges::range_value_t<Range>;
  using Difference = std::ranges::range_difference_t<Range>;
  // Nobody else can see the elements of a container that was handed over.
  static constexpr bool may_move = !std::is_reference_v<Range> && !std::ranges::view<Range> &&
                                   !std::ranges::borrowed_range<Range> && !Copyable<Value>;

 public:
  /// A proxy, such as that of vector<bool>, stands for its value.
  using Argument = std::conditional_t<
      std::is_same_v<std::remove_cvref_t<Reference>, Value>,
      std::conditional_t<may_move, std::ranges::range_rvalue_reference_t<Range>, Reference>, Value>;

  static constexpr bool is_sized = std::ranges::sized_range<Range>;
  static constexpr bool counts_up = is_instance_of<std::remove_cvref_t<Range>, std::ranges::iota_view> &&
                                    std::is_integral_v<Value> && is_sized;
  static constexpr bool is_endless =
      std::is_same_v<std::ranges::sentinel_t<Range>, std::unreachable_sentinel_t>;

  explicit InputCursor(Range&& range) : range_(std::forward<Range>(range)) {}

  [[nodiscard]] std::size_t size_or_most() {
    if constexpr (is_sized) {
      return static_cast<std::size_t>(std::ranges::size(range_));
    } else {
      return std::numeric_limits<std::size_t>::max();
    }
  }

  /// Steps only when another item is wanted, since a step may consume one, or block.
  [[nodiscard]] bool step() {
    if (position_) {
      ++*position_;
    } else {
      position_.emplace(std::ranges::begin(range_));
    }
    return *position_ != std::ranges::end(range_);
  }

  [[nodiscard]] Argument get() { return static_cast<Argument>(**position_); }

  /// Reading ahead has no effect, and cannot throw.
  static constexpr bool can_read_ahead = counts_up || (std::ranges::contiguous_range<Range> && is_sized);
  /// How many elements follow the current one.
  [[nodiscard]] std::size_t ahead() {
    return size_or_most() - static_cast<std::size_t>(*position_ - std::ranges::begin(range_)) - 1;
  }
  /// Returns a function that gives the element so many steps ahead.
  [[nodiscard]] auto reader() {
    return [from = *position_](std::size_t steps) -> Argument {
      return static_cast<Argument>(from[static_cast<Difference>(steps)]);
    };
  }
  void skip(std::size_t steps) { *position_ += static_cast<Difference>(steps); }

 private:
  Range range_;
  std::optional<std::ranges::iterator_t<Range>> position_;
};

/// Gives every item the same handle.
template <BroadcastArgument Handle>
class InputCursor<Handle> {
 public:
  using Argument = const std::remove_cvref_t<Handle>&;
  static constexpr bool is_sized = false;
  static constexpr bool is_endless = true;
  static constexpr bool counts_up = false;
  static constexpr bool can_read_ahead = true;

  explicit InputCursor(Argument handle) : handle_(handle) {}

  [[nodiscard]] std::size_t size_or_most() const { return std::numeric_limits<std::size_t>::max(); }
  [[nodiscard]] bool step() const { return true; }
  [[nodiscard]] Argument get() const { return handle_; }
  [[nodiscard]] std::size_t ahead() const { return size_or_most(); }
  [[nodiscard]] auto reader() const {
    return [this](std::size_t /*steps*/) -> Argument { return handle_; };
  }
  void skip(std::size_t /*steps*/) const {}

 private:
  std::remove_cvref_t<Handle> handle_;
};

template <class... Inputs>
concept MapInputs = (std::ranges::input_range<Inputs> || ...) &&
                    ((std::ranges::input_range<Inputs> || BroadcastArgument<Inputs>) && ...);

template <class... Inputs>
concept OneRange = MapInputs<Inputs...> && (0 + ... + int{std::ranges::input_range<Inputs>}) == 1;

template <class... Inputs>
inline constexpr std::size_t first_range = [] {
  const std::array is_range{std::ranges::input_range<Inputs>...};
  return static_cast<std::size_t>(std::ranges::find(is_range, true) - is_range.begin());
}();

/// Keeps a copy of each element of the first range as a `KeptInput`, unless that is void.
template <class Call, class KeptInput, class... Ranges>
class ZippedInput final : public MapInput {
 public:
  template <class F>
  explicit ZippedInput(std::shared_ptr<const F> task, Ranges&&... ranges)
      : builder_(std::move(task)), cursors_(std::forward<Ranges>(ranges)...) {}

  std::optional<std::size_t> size() override {
    if constexpr ((InputCursor<Ranges>::is_sized || ...) &&
                  ((InputCursor<Ranges>::is_sized || InputCursor<Ranges>::is_endless) && ...)) {
      return std::apply([](auto&... cursor) { return std::min({cursor.size_or_most()...}); }, cursors_);
    } else {
      return std::nullopt;
    }
  }

  Fill fill(std::size_t wanted, std::size_t granule, FillLimit* limit) override {
    if constexpr (is_batch_per_item) wanted = 1;
    Fill made;
    std::size_t count = 0;
    const auto step = [&] {
      made.exhausted = !std::apply([](auto&... cursor) { return (cursor.step() && ...); }, cursors_);
      return !made.exhausted;
    };
    const auto is_reached = [&] {
      return limit != nullptr && limit->is_reached(granule == 1 || count % granule == 0);
    };
    // Adds the items that need none of the checks below. Returns whether more may be read.
    const auto fill_row = [&] {
      if constexpr (is_counted) {
        const std::size_t most = builder_.most_counted_items();
        if (count == 1 && granule <= most) {
          const std::size_t more = std::min(std::min(wanted, most / granule * granule) - 1, ahead());
          builder_.count_up(first_range<Ranges...>, more);
          skip(more);
          count += more;
          return false;
        }
      }
      if constexpr (!keeps_inputs && requires { builder_.room_in_row(); }) {
        std::size_t end = std::min(wanted, count + builder_.room_in_row());
        if (builder_.is_heavy()) end = std::min(end, count / granule * granule + granule - 1);
        typename Call::BatchBuilder::Row row(builder_);
        if constexpr ((InputCursor<Ranges>::can_read_ahead && ...)) {
          const std::size_t more = std::min(end - count, ahead());
          const auto copy = [&](auto... element) {
            for (std::size_t steps = 1; steps <= more; ++steps) row.add(element(steps)...);
          };
          std::apply([&](auto&... cursor) { copy(cursor.reader()...); }, cursors_);
          skip(more);
          count += more;
        } else {
          while (count != end) {
            if (!step()) return false;
            std::apply([&](auto&... cursor) { row.add(cursor.get()...); }, cursors_);
            ++count;
            if (is_reached()) return false;
          }
        }
      }
      return true;
    };
    try {
      while (count < wanted && step()) {
        made.save_error = std::apply([&](auto&... cursor) { return this->add(cursor.get()...); }, cursors_);
        if (made.save_error) break;
        ++count;
        if ((builder_.is_heavy() && count % granule == 0) || is_reached() || !fill_row()) break;
      }
    } catch (...) {
      made.input_error = std::current_exception();
    }
    if (count != 0) made.batch = builder_.finish();
    if (made.save_error) made.unsendable = builder_.finish();
    if constexpr (keeps_inputs) hand_over_inputs(made, count);
    return made;
  }

 private:
  /// The Broadcasts that a range yields differ from item to item, so the items cannot share one list of them.
  static constexpr bool is_batch_per_item =
      Call::BatchBuilder::lists_broadcasts &&
      ((!BroadcastArgument<Ranges> && BroadcastArgument<typename InputCursor<Ranges>::Argument>) || ...);
  static constexpr bool keeps_inputs = !std::is_void_v<KeptInput>;
  /// One range of integers, beside any broadcasts, travels as its first integer and its count.
  static constexpr bool is_counted = !keeps_inputs && OneRange<Ranges...> &&
                                     (InputCursor<Ranges>::counts_up || ...) &&
                                     Call::BatchBuilder::can_count(first_range<Ranges...>);
  using Inputs = std::conditional_t<keeps_inputs, KeptInputs<Stored<KeptInput>>, std::tuple<>>;

  [[nodiscard]] std::size_t ahead() {
    return std::apply([](auto&... cursor) { return std::min({cursor.ahead()...}); }, cursors_);
  }
  void skip(std::size_t steps) {
    std::apply([&](auto&... cursor) { (cursor.skip(steps), ...); }, cursors_);
  }

  template <class... Args>
  std::exception_ptr add(Args&&... args) {
    if constexpr (keeps_inputs)
      inputs_.emplace_back(
          std::in_place,
          detail::own_copy(std::get<first_range<Ranges...>>(std::tie(std::as_const(args)...))));
    return builder_.add(std::forward<Args>(args)...);
  }

  void hand_over_inputs(Fill& made, std::size_t count) {
    if (made.unsendable) {
      auto last = std::make_shared<Inputs>();
      last->push_back(std::move(inputs_.back()));
      made.unsendable->inputs = std::move(last);
    }
    while (inputs_.size() > count) inputs_.pop_back();
    if (made.batch) made.batch->inputs = std::make_shared<Inputs>(std::exchange(inputs_, {}));
  }

  typename Call::BatchBuilder builder_;
  std::tuple<InputCursor<Ranges>...> cursors_;
  Inputs inputs_;  // of the batch being filled
};

}  // namespace isopool::detail
