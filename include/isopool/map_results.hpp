#pragma once

#include <cstddef>
#include <exception>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/future/cursor_iterator.hpp"
#include "isopool/detail/map/map_reader.hpp"
#include "isopool/detail/map/outcomes.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool {

namespace detail {
template <class Range>
class InputCursor;
}  // namespace detail

/// An Outcome owns the value or the error of one item of a map. Those from `map_with_input` also have
/// `input()`, which returns a copy of the item's element.
template <class R>
class Outcome {
 public:
  /// Returns the item's position in the input.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  /// Returns true if the item succeeded.
  [[nodiscard]] bool ok() const noexcept { return error_ == nullptr; }
  /// Returns the item's error, or null if it succeeded.
  [[nodiscard]] std::exception_ptr exception() const noexcept { return error_; }

  /// Returns the item's report. Throws InvalidStateError unless its options set `report` or `capture_output`.
  [[nodiscard]] const TaskReport& report() const& {
    if (!report_) detail::throw_no_report();
    return *report_;
  }
  [[nodiscard]] TaskReport report() const&& { return report(); }

  /// Returns the item's value, or throws its error.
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

/// The results of a `map` are an input range, which can be read once, by one thread at a time.
///
/// Dereferencing waits for the item, and throws its error if it failed. Iteration can go on after that. An
/// element lives until the iterator moves on. Destroying partly read results cancels the remaining items.
template <class R>
class [[nodiscard]] MapResults {
 public:
  using iterator = detail::CursorIterator<MapResults, detail::ElementReference<detail::Stored<R>, R>>;

  /// Only a pool's `map` calls this.
  explicit MapResults(detail::MapReader reader) noexcept : reader_(std::move(reader)) {}

  iterator begin() noexcept { return iterator(*this); }
  std::default_sentinel_t end() const noexcept { return {}; }

  /// Hands the unread items over to a range of `Outcome<R>`, which does not throw for an item that failed.
  detail::Outcomes<R> outcomes() { return detail::Outcomes<R>(std::move(reader_)); }

  /// Waits until every remaining item has run, and then throws the first error, if any.
  void wait() { reader_.wait(); }

  /// Returns all the unread values, or throws the first error that it meets.
  [[nodiscard]] std::vector<detail::Stored<R>> to_vector() {
    std::vector<detail::Stored<R>> values;
    values.reserve(reader_.unread_count());
    for (; !at_end(); advance()) values.push_back(std::move(current()));
    reader_.check_input_was_read();
    return values;
  }

  /// These act on every unfinished item as they do on a future, and the map reads no more input. Any thread
  /// may call them, even after `outcomes()`.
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
