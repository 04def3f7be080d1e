// A map's results, read as one Outcome per item.
#pragma once

#include <exception>
#include <iterator>
#include <optional>
#include <type_traits>
#include <utility>

#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/future/cursor_iterator.hpp"
#include "isopool/detail/map/map_reader.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool {

template <class R>
class Outcome;

namespace detail {

template <class R, class Input = void>
class Outcomes;

/// Lets `auto element : range` move what it cannot copy.
template <class Element, class Value>
using ElementReference = std::conditional_t<Copyable<Stored<Value>>, Element&, Element&&>;

/// An element of what `map_with_input` returns.
template <class R, class Input>
class OutcomeWithInput : public Outcome<R> {
 public:
  /// A copy of the element that the task was given. If an earlier map failed to make it, throws that error.
  [[nodiscard]] const Input& input() const {
    if (!*input_) std::rethrow_exception(this->exception());
    return **input_;
  }

 private:
  friend class Outcomes<R, Input>;

  OutcomeWithInput(ValueBatch<R>& batch, ItemIndex item, std::optional<Input>& element)
      : Outcome<R>(batch, item), input_([&] { return std::move(element); }) {}

  OffStack<std::optional<Input>> input_;
};

/// The range that `MapResults::outcomes()` and `map_with_input` return.
template <class R, class Input>
class [[nodiscard]] Outcomes {
  using Element = std::conditional_t<std::is_void_v<Input>, Outcome<R>, OutcomeWithInput<R, Input>>;

 public:
  using iterator = CursorIterator<Outcomes, ElementReference<Element, R>>;

  explicit Outcomes(MapReader reader) noexcept : reader_(std::move(reader)) {}

  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

  /// As those of MapResults.
  void request_stop() const { reader_.interrupt(Interruption::stop); }
  void kill() const { reader_.interrupt(Interruption::kill); }

 private:
  friend iterator;

  [[nodiscard]] bool at_end() { return reader_.at_end(); }

  Element& current() {
    if (!current_) {
      const ItemRun& run = reader_.current();
      auto& batch = static_cast<ValueBatch<R>&>(*run.batch);
      if constexpr (std::is_void_v<Input>) {
        current_.emplace(Element(batch, run.next));
      } else {
        current_.emplace(Element(batch, run.next, input_at(run)));
      }
    }
    return *current_;
  }

  void advance() {
    current_.reset();
    if constexpr (!std::is_void_v<Input>) {
      if (!reader_.at_end()) input_at(reader_.current()).reset();
    }
    reader_.advance();
  }

  static auto& input_at(const ItemRun& run) {
    return (*static_cast<KeptInputs<Input>*>(run.batch->inputs.get()))[run.next];
  }

  MapReader reader_;
  std::optional<Element> current_;
};

}  // namespace detail
}  // namespace isopool
