// How each input of a loop reaches its task.
//
// The caller waits, so an element need not be copied wherever a worker can find it by the item's index. Each
// class here stands for one input during the call, and has:
//
//   Held, held()   what the loop's body keeps of it, and takes to each worker
//   Sent, sent()   the parameter and the range of what travels with each item, if anything does
//   get()          the task's argument: from what was sent, or else from what is held and any index
//   Written        what a worker sends back, if anything
#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/array_copy.hpp"
#include "isopool/detail/codec/write_back.hpp"
#include "isopool/detail/map/loop.hpp"
#include "isopool/detail/map/loop_parameters.hpp"
#include "isopool/shared_array.hpp"

namespace isopool::detail {

struct Nothing {};

/// What most inputs have in common.
struct LoopInput {
  using Held = Nothing;
  using Sent = TypeList<>;
  using Written = TypeList<>;
  static constexpr bool needs_index = false;

  [[nodiscard]] static Nothing held() noexcept { return {}; }
  [[nodiscard]] static std::tuple<> sent() noexcept { return {}; }
  /// How many items it has elements for, if only the loop's own count of items would stop there.
  [[nodiscard]] static std::size_t length() noexcept { return endless; }
  static void list_written(WrittenMemory& /*memory*/, std::size_t /*items*/) noexcept {}
};

/// Converts an element as it would be for a map, but leaves a derived class whole.
template <class Param, class Element>
decltype(auto) as_argument(Element&& element) {
  if constexpr (std::is_base_of_v<std::remove_cvref_t<Param>, std::remove_cvref_t<Element>>) {
    return std::forward<Element>(element);
  } else {
    return detail::convert<std::remove_cvref_t<Param>>(std::forward<Element>(element));
  }
}

/// Its elements travel as a map's do.
template <class Param, class Input>
class SentInput : public LoopInput {
 public:
  using Sent = TypeList<Param>;

  SentInput(Input&& input, std::size_t /*most*/) noexcept : input_(std::forward<Input>(input)) {}

  [[nodiscard]] std::tuple<Input&&> sent() const noexcept {
    return std::forward_as_tuple(std::forward<Input>(input_));
  }
  template <class Given>
  static Given&& get(Given&& given) noexcept {
    return std::forward<Given>(given);
  }

 private:
  Input&& input_;
};

/// A range of integers.
template <class Param, class Input>
class CountedInput : public LoopInput {
 public:
  using Held = std::ranges::range_value_t<Input>;
  static constexpr bool needs_index = true;

  CountedInput(Input&& input, std::size_t /*most*/) noexcept
      : first_(*input.begin()), length_(static_cast<std::size_t>(input.size())) {}

  [[nodiscard]] Held held() const noexcept { return first_; }
  [[nodiscard]] std::size_t length() const noexcept { return length_; }
  static std::remove_cvref_t<Param> get(Held first, std::size_t index) {
    return detail::convert<std::remove_cvref_t<Param>>(
        static_cast<Held>(static_cast<std::size_t>(first) + index));
  }

 private:
  Held first_;
  std::size_t length_;
};

/// A broadcast, for threads.
template <class Param, class Input>
class BroadcastInPlace : public LoopInput {
 public:
  using Held = const typename ElementsOf<Input>::Value*;

  BroadcastInPlace(Input&& input, std::size_t /*most*/) noexcept : value_(std::addressof(*input)) {}

  [[nodiscard]] Held held() const noexcept { return value_; }
  static decltype(auto) get(Held value) { return detail::as_argument<Param>(*value); }

 private:
  Held value_;
};

/// A row of elements that the workers can see. `Row` is a pointer to the first, or a SharedArray.
template <class Param, class Input, class Row>
class InPlaceInput : public LoopInput {
 public:
  using Held = Row;
  static constexpr bool needs_index = true;

  InPlaceInput(Input&& input, std::size_t /*most*/) noexcept : input_(input) {}

  [[nodiscard]] Row held() const {
    if constexpr (std::is_pointer_v<Row>) {
      return std::ranges::data(input_);
    } else {
      return input_;
    }
  }
  [[nodiscard]] std::size_t length() const { return static_cast<std::size_t>(std::ranges::size(input_)); }
  void list_written(WrittenMemory& memory, std::size_t items) const {
    if constexpr (Writable<Param>) memory.add(std::as_bytes(std::span(std::ranges::data(input_), items)));
  }
  static decltype(auto) get(const Row& row, std::size_t index) {
    return detail::as_argument<Param>(row[index]);
  }

 private:
  Input& input_;
};

/// The places that a task is to write to, as spans. Those of a `T&` have one element. They are all found
/// before any item runs, since a view such as a filter may depend on what the task changes.
template <class Param, class Input>
class WrittenPlaces : public LoopInput {
 protected:
  using Plain = std::remove_cvref_t<Param>;
  static constexpr bool are_spans = is_writable_span<Plain>;
  static constexpr bool are_in_a_row =
      !are_spans && std::ranges::contiguous_range<Input> && std::ranges::sized_range<Input>;
  using Element = typename std::conditional_t<are_spans, Plain,
                                              std::span<typename ElementsOf<Input>::Value>>::element_type;
  using Place = std::conditional_t<are_spans, std::span<Element>, Element*>;

 public:
  WrittenPlaces(Input&& input, std::size_t most) {
    if constexpr (are_in_a_row) {
      places_ = std::span(std::ranges::data(input), std::ranges::size(input));
    } else {
      for (auto next = std::ranges::begin(input); places_.size() != most && next != std::ranges::end(input);
           ++next) {
        if constexpr (are_spans) {
          places_.push_back(Plain(*next));
        } else {
          places_.push_back(std::addressof(*next));
        }
      }
    }
  }

  [[nodiscard]] std::size_t length() const noexcept { return places_.size(); }
  void list_written(WrittenMemory& memory, std::size_t items) const {
    if constexpr (are_in_a_row) {
      memory.add(std::as_bytes(places_.first(items)));
    } else {
      for (std::size_t index = 0; index != items; ++index) memory.add(std::as_bytes(place(index)));
    }
  }

 protected:
  [[nodiscard]] std::span<Element> place(std::size_t index) const noexcept {
    if constexpr (are_in_a_row) {
      return places_.subspan(index, 1);
    } else if constexpr (are_spans) {
      return places_[index];
    } else {
      return {places_[index], 1};
    }
  }

  std::conditional_t<are_in_a_row, std::span<Element>, std::vector<Place>> places_;
};

/// Scattered elements or spans, which threads change where they lie.
template <class Param, class Input>
class ScatteredInput : public WrittenPlaces<Param, Input> {
  using Base = WrittenPlaces<Param, Input>;

 public:
  using Held = const typename Base::Place*;
  static constexpr bool needs_index = true;

  using Base::Base;

  [[nodiscard]] Held held() const noexcept { return this->places_.data(); }
  static decltype(auto) get(Held places, std::size_t index) noexcept {
    if constexpr (Base::are_spans) {
      return typename Base::Plain(places[index]);
    } else {
      return *places[index];
    }
  }
};

/// Elements that go to a worker, and come back if their item succeeds.
template <class Param, class Input>
class CopiedBackInput : public WrittenPlaces<Param, Input> {
  using Base = WrittenPlaces<Param, Input>;
  using typename Base::Element;
  using Copy = WrittenCopy<Param>;

 public:
  using Sent = TypeList<typename Copy::Sent>;
  using Written = TypeList<typename Copy::Returned>;

  using Base::Base;

  [[nodiscard]] auto sent() const {
    if constexpr (Base::are_in_a_row || Base::are_spans) {
      return std::tuple(std::span<const std::remove_cvref_t<decltype(this->places_[0])>>(this->places_));
    } else {
      return std::tuple(std::span(this->places_) |
                        std::views::transform([](const Element* element) -> const Element& {
                          return detail::unwrap_whole(*element);
                        }));
    }
  }
  static decltype(auto) get(Passed<typename Copy::Sent> copy) noexcept { return Copy::get(std::move(copy)); }
  static decltype(auto) written(Passed<typename Copy::Sent> copy) { return Copy::written(std::move(copy)); }
  void write_back(std::size_t index, typename Copy::Returned& value) const {
    Copy::write_back(this->place(index), value);
  }
};

/// Whether a writable parameter would refer to the caller's own object.
template <class Param, class Input>
consteval bool binds_to_callers() {
  using Elements = ElementsOf<Input>;
  if constexpr (BroadcastArgument<Input>) {
    return false;
  } else if constexpr (is_writable_span<std::remove_cvref_t<Param>>) {
    return std::ranges::forward_range<Input> &&
           std::is_convertible_v<typename Elements::Reference, std::remove_cvref_t<Param>>;
  } else {
    return Elements::are_writable &&
           std::is_convertible_v<typename Elements::Value*, std::remove_cvref_t<Param>*>;
  }
}

template <class Calls, class Param, class Input>
concept SandboxCopiesBack =
    Calls::encodes && Writable<Param> && CopiedBackArray<std::remove_cvref_t<Input>> &&
    traits_of<typename std::remove_cvref_t<Input>::value_type>.can_cross();

/// The input is a SharedArray, which the workers can be given whole.
template <class Calls, class Param, class Input>
concept SharesArray = Calls::shares_arrays && is_instance_of<std::remove_cvref_t<Input>, SharedArray> &&
                      (!is_instance_of<Calls, InSandbox> || !SandboxCopiesBack<Calls, Param, Input>);

template <class Calls, class Param, class Input>
consteval auto choose_loop_input() {
  using Value = typename ElementsOf<Input>::Value;
  using Element = std::conditional_t<Writable<Param>, Value, const Value>;
  // A task that takes an element over needs a copy of its own, or the element itself if nobody else has it.
  constexpr bool can_borrow =
      !is_writable_span<std::remove_cvref_t<Param>> &&
      (Writable<Param> || (!std::is_rvalue_reference_v<Param> &&
                           std::is_lvalue_reference_v<typename ElementsOf<Input>::Argument>));
  if constexpr (InputCursor<Input>::counts_up) {
    return std::type_identity<CountedInput<Param, Input>>();
  } else if constexpr (can_borrow && !Calls::encodes && BroadcastArgument<Input>) {
    return std::type_identity<BroadcastInPlace<Param, Input>>();
  } else if constexpr (can_borrow && !Calls::encodes && std::ranges::contiguous_range<Input> &&
                       std::ranges::sized_range<Input> && !is_broadcast<Value>) {
    return std::type_identity<InPlaceInput<Param, Input, Element*>>();
  } else if constexpr (can_borrow && SharesArray<Calls, Param, Input>) {
    return std::type_identity<InPlaceInput<Param, Input, SharedArray<Element>>>();
  } else if constexpr (!Writable<Param>) {
    return std::type_identity<SentInput<Param, Input>>();
  } else if constexpr (Calls::encodes) {
    return std::type_identity<CopiedBackInput<Param, Input>>();
  } else {
    return std::type_identity<ScatteredInput<Param, Input>>();
  }
}

template <class Calls, class Param, class Input>
using LoopInputFor = typename decltype(choose_loop_input<Calls, Param, Input>())::type;

}  // namespace isopool::detail
