#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/sandbox_refusal.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/map/input_cursor.hpp"
#include "isopool/detail/map/map_input.hpp"

namespace isopool::detail {

/// Keeps a copy of each element of the first range as a `KeptInput`, unless that is void.
template <class Call, class KeptInput, class... Ranges>
class ZippedInput final : public MapInput {
 public:
  template <class F>
  ZippedInput([[maybe_unused]] const Backend& pool, std::shared_ptr<const F> task, Ranges&&... ranges)
      : builder_(std::move(task)), cursors_(std::forward<Ranges>(ranges)...) {
    if constexpr (requires { builder_.set_pool(pool); }) {
      detail::check_sandbox<Call>(pool);
      builder_.set_pool(pool);
    }
    travels_as_count = is_counted;
    for_each_source([&](auto& cursor) { sources.push_back(&cursor.source()); });
  }

  std::optional<std::size_t> size() override {
    // An unknown length is the least of optionals.
    const auto least = std::apply([](auto&... cursor) { return std::min({cursor.length()...}); }, cursors_);
    return least != endless ? least : std::nullopt;
  }

  Fill fill(std::size_t wanted, std::size_t granule, FillLimit* limit) override {
    // The items of a batch share one list of broadcasts. A sum must be grouped alike on every pool.
    if (yields_broadcasts && (Call::BatchBuilder::lists_broadcasts || has_groups(use))) wanted = 1;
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
      if constexpr (!keeps_inputs && !has_sources && requires { builder_.room_in_row(); }) {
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
      while (count < wanted) {
        // What has been read goes to the workers, and does not wait here for a slow item of a source.
        for_each_source([&](auto& cursor) {
          if (count % granule == 0 && !cursor.source().is_ready()) made.awaited_source = &cursor.source();
        });
        if (made.awaited_source != nullptr || !step()) break;
        made.save_error = add_item();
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
  static constexpr bool yields_broadcasts =
      ((!BroadcastArgument<Ranges> && BroadcastArgument<typename InputCursor<Ranges>::Argument>) || ...);
  static constexpr bool keeps_inputs = !std::is_void_v<KeptInput>;
  static constexpr bool has_sources = (MapSource<Ranges> || ...);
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

  template <class Visit>
  void for_each_source([[maybe_unused]] Visit visit) {
    const auto visit_if_source = [&]<class Range>([[maybe_unused]] InputCursor<Range>& cursor) {
      if constexpr (MapSource<Range>) visit(cursor);
    };
    std::apply([&](auto&... cursor) { (visit_if_source(cursor), ...); }, cursors_);
  }

  /// Returns the error that the current item is to fail with, if any. Then it was not added.
  std::exception_ptr add_item() {
    std::exception_ptr error;
    for_each_source([&](auto& cursor) { error = error ? error : cursor.error(); });
    if (!error) {
      error = std::apply([&](auto&... cursor) { return this->add(cursor.get()...); }, cursors_);
    } else if constexpr (keeps_inputs) {
      inputs_.emplace_back();
    }
    for_each_source([](auto& cursor) { cursor.finish_item(); });
    return error;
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
