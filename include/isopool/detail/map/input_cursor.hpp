// A map's position in one of its inputs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <limits>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>

#include "isopool/broadcast.hpp"
#include "isopool/detail/future/copyable.hpp"
#include "isopool/map_results.hpp"

namespace isopool::detail {

inline constexpr std::size_t endless = std::numeric_limits<std::size_t>::max();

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

  explicit InputCursor(Range&& range) : range_(std::forward<Range>(range)) {}

  /// That of an endless input is the largest that there is.
  [[nodiscard]] std::optional<std::size_t> length() {
    if constexpr (is_sized) {
      return static_cast<std::size_t>(std::ranges::size(range_));
    } else if constexpr (std::is_same_v<std::ranges::sentinel_t<Range>, std::unreachable_sentinel_t>) {
      return endless;
    } else {
      return std::nullopt;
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
    return *length() - static_cast<std::size_t>(*position_ - std::ranges::begin(range_)) - 1;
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
  static constexpr bool counts_up = false;
  static constexpr bool can_read_ahead = true;

  explicit InputCursor(Argument handle) : handle_(handle) {}

  [[nodiscard]] std::optional<std::size_t> length() const { return endless; }
  [[nodiscard]] bool step() const { return true; }
  [[nodiscard]] Argument get() const { return handle_; }
  [[nodiscard]] std::size_t ahead() const { return endless; }
  [[nodiscard]] auto reader() const {
    return [this](std::size_t /*steps*/) -> Argument { return handle_; };
  }
  void skip(std::size_t /*steps*/) const {}

 private:
  std::remove_cvref_t<Handle> handle_;
};

template <class Input>
concept MapSource = is_instance_of<std::remove_cvref_t<Input>, MapResults>;

/// Takes the values of another map.
template <MapSource Results>
class InputCursor<Results> {
 public:
  using Argument = std::ranges::range_value_t<Results>&&;
  static constexpr bool counts_up = false;
  static constexpr bool can_read_ahead = false;

  explicit InputCursor(Results&& results) : results_(std::forward<Results>(results)) {}

  [[nodiscard]] MapReader& source() noexcept { return results_.reader_; }
  [[nodiscard]] std::optional<std::size_t> length() { return source().length(); }
  /// Only looks at the next item, which stays in the source until `finish_item()`.
  [[nodiscard]] bool step() {
    if (!source().at_end()) return source().current(), true;
    source().check_input_was_read();
    return false;
  }
  /// Null if the item has a value.
  [[nodiscard]] std::exception_ptr error() { return source().current_error(); }
  [[nodiscard]] Argument get() { return std::move(results_.current()); }
  void finish_item() { source().advance(); }

 private:
  Results results_;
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

}  // namespace isopool::detail
