// How the tasks that were submitted `after` one future share its value.
//
// A thread's task reads the value where it lies. A process's task saves it, and once one has found it large,
// the others share one saved form, as they would a broadcast's. Meanwhile `take()` leaves them what they
// need: it copies the value for a thread's task, and saves it early for a process's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <typeinfo>
#include <utility>
#include <variant>

#include "isopool/detail/codec/shared_value.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/future/future_state.hpp"

namespace isopool::detail {

/// What one task does with the value. It has either `copy`, or the other two.
struct ValueUse {
  const void* (*find)(FutureCore& future) = nullptr;
  std::shared_ptr<void> (*copy)(const void* value) = nullptr;
  const std::type_info* form = nullptr;
  SharedValue::Save save = nullptr;
};

class ValueLoan;

/// One task's hold on the value of a future.
class Borrower {
 public:
  /// A value that moving leaves as it was needs no `use`.
  Borrower(FutureCore& future, const ValueUse* use);
  Borrower(Borrower&& other) noexcept = default;
  Borrower& operator=(Borrower&&) = delete;
  ~Borrower() { finish(); }

  /// Returns the future, which has succeeded. Throws InvalidStateError if its value had been taken before.
  [[nodiscard]] FutureCore& future() const {
    if (came_too_late_) throw_taken();
    return *future_;
  }

  /// Returns the saved form to share, or else null, and then the value stays where it is until `finish()`.
  [[nodiscard]] SharedValue* begin_saving();
  void note_size(std::size_t saved_bytes) const noexcept;
  /// The task has no more need of the value itself.
  void finish() noexcept;
  /// Whether to keep this until the task has ended, so that tasks which are submitted meanwhile share its
  /// form.
  [[nodiscard]] bool is_worth_keeping() const noexcept;

 private:
  enum class Stage : std::uint8_t { waiting, saving, finished };

  CoreRef future_;
  std::shared_ptr<ValueLoan> loan_;  // goes before the future
  Stage stage_ = Stage::waiting;
  bool came_too_late_ = false;
};

template <class T>
[[nodiscard]] T& value_in(FutureCore& future) noexcept {
  return *static_cast<FutureState<T>&>(future).value;
}

/// An argument of a process's task.
template <class T>
struct BorrowedInput {
  const T* value;  // it may have been taken if `shared` is set
  SharedValue* shared;
  const Borrower* borrower;
};
template <class Arg, class T>
struct StandsFor<Arg, BorrowedInput<T>> : StandsFor<const T&> {};

/// An argument of a thread's task. Unless that only reads it, it is copied or moved as the task starts.
template <class T, bool IsOnlyRead>
struct BorrowedValue {
  [[nodiscard]] decltype(auto) get() {
    T& value = detail::value_in<T>(borrower.future());
    if constexpr (IsOnlyRead) {
      return std::as_const(value);
    } else {
      return std::move(borrower.future().has_one_reader() ? value : *copy.emplace([&] {
        return T(std::as_const(value));
      }));
    }
  }

  Borrower borrower;
  std::optional<OffStack<std::conditional_t<IsOnlyRead, std::monostate, T>>> copy{};
};
template <class Arg, class T, bool IsOnlyRead>
struct StandsFor<Arg, BorrowedValue<T, IsOnlyRead>> : StandsFor<T> {};

template <class T, bool IsOnlyRead>
struct Keeping<BorrowedValue<T, IsOnlyRead>> {
  using Kept = BorrowedValue<T, IsOnlyRead>;
  static constexpr bool is_view = false;
  static decltype(auto) pass(Kept& kept) { return kept.get(); }
};

template <class T>
inline constexpr bool is_borrowed = false;
template <class T, bool IsOnlyRead>
inline constexpr bool is_borrowed<BorrowedValue<T, IsOnlyRead>> = true;

}  // namespace isopool::detail
