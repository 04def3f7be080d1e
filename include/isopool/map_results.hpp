#pragma once

#include <cstddef>
#include <exception>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/future/cursor_iterator.hpp"
#include "isopool/detail/map/map_reader.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool {

namespace detail {
template <class R, class Input = void>
class Outcomes;
template <class R, class Input>
class OutcomeWithInput;
template <class Range>
class InputCursor;
}  // namespace detail

/// What became of one item of a map. It owns its value.
template <class R>
class Outcome {
 public:
  /// The item's position in the input.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  [[nodiscard]] bool ok() const noexcept { return error_ == nullptr; }
  /// Null if `ok()`.
  [[nodiscard]] std::exception_ptr exception() const noexcept { return error_; }

  /// What the item did. Throws InvalidStateError unless `TaskOptions::report` or `capture_output` was set.
  [[nodiscard]] const TaskReport& report() const& {
    if (!report_) detail::throw_no_report();
    return *report_;
  }
  [[nodiscard]] TaskReport report() const&& { return report(); }

  /// The value, or else throws the exception.
  decltype(auto) value() const& { return get(*this); }
  decltype(auto) value() & { return get(*this); }
  R value() && {
    if constexpr (std::is_void_v<R>) {
      get(*this);
    } else {
      return std::move(get(*this));
    }
  }

 private:
  friend class detail::Outcomes<R>;
  template <class, class>
  friend class detail::OutcomeWithInput;

  Outcome(detail::ValueBatch<R>& batch, detail::ItemIndex item)
      : index_(batch.first_index() + item), error_(batch.error(item)), report_(batch.take_report(item)) {
    if (ok()) value_->emplace(std::move(*batch.values[item]));
  }

  template <class Self>
  static decltype(auto) get(Self& self) {
    if (self.error_) std::rethrow_exception(self.error_);
    if constexpr (!std::is_void_v<R>) return **self.value_;
  }

  std::size_t index_;
  std::exception_ptr error_;
  std::shared_ptr<const TaskReport> report_;
  detail::OffStack<std::optional<detail::Stored<R>>> value_;
};

namespace detail {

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

/// The results of a `map`: an input range, for one thread at a time.
///
/// Dereferencing waits for the item and throws its error, if any; iteration can go on past that. An
/// element lasts until the iterator moves on. Dropping partly read results cancels the rest.
template <class R>
class [[nodiscard]] MapResults {
 public:
  using iterator = detail::CursorIterator<MapResults, detail::ElementReference<detail::Stored<R>, R>>;

  explicit MapResults(detail::MapReader reader) noexcept : reader_(std::move(reader)) {}

  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

  /// Hands the unread items over to a range of `Outcome<R>`, which never throws for an item.
  detail::Outcomes<R> outcomes() { return detail::Outcomes<R>(std::move(reader_)); }

  /// Runs everything that is left, then throws the first error.
  void wait() { reader_.wait(); }

  /// Reads all the values that are left, or throws the first error that it meets.
  [[nodiscard]] std::vector<detail::Stored<R>> to_vector() {
    std::vector<detail::Stored<R>> values;
    values.reserve(reader_.unread_count());
    for (; !at_end(); advance()) values.push_back(std::move(current()));
    reader_.check_input_was_read();
    return values;
  }

  /// Does to every unfinished item what a future's member of this name does, and reads no more input. Any
  /// thread may call these, also after `outcomes()`.
  void request_stop() const { reader_.interrupt(detail::Interruption::stop); }
  void kill() const { reader_.interrupt(detail::Interruption::kill); }

 private:
  friend iterator;
  template <class>
  friend class detail::InputCursor;

  [[nodiscard]] bool at_end() { return reader_.at_end(); }
  void advance() { reader_.advance(); }

  detail::Stored<R>& current() {
    const detail::ItemRun& run = reader_.current_success();
    return *static_cast<typename detail::ValueSlots<detail::Stored<R>>::value_type*>(run.slots)[run.next];
  }

  detail::MapReader reader_;
};

}  // namespace isopool
