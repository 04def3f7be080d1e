#pragma once

#include <exception>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/future/cursor_iterator.hpp"
#include "isopool/detail/stream/stream_reader.hpp"
#include "isopool/detail/types/off_stack.hpp"
#include "isopool/future.hpp"

namespace isopool {

namespace detail {
template <class Calls>
class Submitter;
}

/// An Emitter sends values from a task to the reader of its Stream. A task that `stream` runs takes one as
/// its first parameter. Copies share the stream, and any thread of the task may use them.
template <class T>
class Emitter {
  static_assert(std::is_object_v<T> && !std::is_const_v<T>,
                "isopool: an Emitter's type must be a plain value type");

 public:
  /// Sends a value, and blocks while the buffer is full. Returns false if the value was not sent, because
  /// nobody reads any more or the task has returned. The task should then end.
  bool emit(const T& value) const
    requires detail::Copyable<T>
  {
    return target_->emit(const_cast<T*>(std::addressof(value)), false);  // NOLINT(*-const-cast): not written
  }
  bool emit(T&& value) const { return target_->emit(std::addressof(value), true); }

  Emitter(const Emitter&) = default;  // so that one which was moved from still works
  Emitter& operator=(const Emitter&) = default;
  ~Emitter() = default;

 private:
  template <class>
  friend class detail::Submitter;
  friend struct detail::Codec<Emitter>;

  explicit Emitter(std::shared_ptr<detail::EmitTarget> target) noexcept : target_(std::move(target)) {}

  std::shared_ptr<detail::EmitTarget> target_;  // null on its way to a process
};

/// A Stream is an input range of the values that a task emits. It can be read once, by one thread at a time.
/// If the task failed, dereferencing throws its error after the last value. Destroying the stream cancels the
/// task, or asks it to stop if it has started.
template <class T>
class [[nodiscard]] Stream {
 public:
  using iterator = detail::CursorIterator<Stream, T&>;

  /// Returns an iterator to the first value that has not been read yet.
  iterator begin() {
    if (read_ && is_seen_ && !read_->is_last) advance();
    return iterator(*this);
  }
  std::default_sentinel_t end() const noexcept { return {}; }

  /// Returns a future of the next value, or of the task's error. At a clean end, the optional is empty.
  /// Cancelling that future loses no value.
  [[nodiscard]] Future<std::optional<T>> next() {
    detail::Producer<std::optional<T>> producer(new detail::DerivedState<std::optional<T>>);
    auto value = detail::FutureAccess::adopt(producer.get());
    std::optional<T>& slot = producer->value.emplace();
    if (const bool is_unseen = read_ && !std::exchange(is_seen_, true); is_unseen) {
      // Comparing an iterator with the end has read one ahead.
      if (*current_) slot.emplace(std::move(**current_));
      detail::CallbackQueue none;
      producer->settle(read_->error ? detail::Status::failed : detail::Status::succeeded, read_->error, none);
    } else {
      reader_.read_later(*producer, &slot);
      [[maybe_unused]] const auto* const handed_over = producer.release();
    }
    if (read_) advance();
    return value;
  }

  /// Returns the task's own future.
  [[nodiscard]] Future<void> future() const noexcept { return future_; }

 private:
  friend iterator;
  template <class>
  friend class detail::Submitter;

  Stream(detail::StreamReader reader, Future<void> task) noexcept
      : reader_(std::move(reader)), future_(std::move(task)) {}

  [[nodiscard]] bool at_end() {
    if (!read_) {
      read_ = reader_.read(current_.get());
      is_seen_ = false;
    }
    return read_->is_last && !read_->error;
  }

  T& current() {
    if (at_end()) throw InvalidStateError("the stream has no more values");
    is_seen_ = true;
    if (read_->error) std::rethrow_exception(read_->error);
    return **current_;
  }

  void advance() {
    if (at_end()) return;
    current_->reset();
    if (read_->is_last) {
      // Or a stream that failed would pass for a whole one, with one more value.
      if (!std::exchange(is_seen_, true)) std::rethrow_exception(read_->error);
      read_->error = nullptr;
    } else {
      read_.reset();
    }
  }

  detail::StreamReader reader_;
  Future<void> future_;
  std::optional<detail::StreamReader::Read> read_;  // of the iterator's position
  detail::OffStack<std::optional<T>> current_;
  bool is_seen_ = false;
};

template <class T>
struct detail::Codec<Emitter<T>> {
  using Parts = TypeList<T>;
  using Returned = TypeList<T>;
  static constexpr Traits traits{.may_run_user_code = true, .hazard = Hazard::handle, .has_way_back = true};

  static void save_construction(Writer& /*writer*/, const Emitter<T>& emitter) {
    if (emitter.target_) throw_emitter_sent();
  }
  static void construct(Reader& /*reader*/, Emitter<T>* place) {
    ::new (static_cast<void*>(place)) Emitter<T>(open_emit_target([](Writer& writer, const void* value) {
      detail::save_result(writer, *static_cast<const T*>(value));
    }));
  }
  static void save(Writer& /*writer*/, const Emitter<T>& /*emitter*/) {}
  static void load(Reader& /*reader*/, Emitter<T>& /*emitter*/) {}
};

}  // namespace isopool
