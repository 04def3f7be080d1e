#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "isopool/detail/future/exit_delay.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/job.hpp"
#include "isopool/detail/map/value_slots.hpp"

namespace isopool::detail {

class MapState;

/// The outcomes of some consecutive items of a map. A batch is the unit of allocation; the back end
/// cuts it into the slices that workers take.
class Batch {
 public:
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  [[nodiscard]] virtual Job& job() noexcept = 0;

  /// Joins the map, and keeps itself alive until its job is released.
  void open(std::shared_ptr<Batch> self, std::shared_ptr<MapState> map, std::size_t first_index);

  [[nodiscard]] std::size_t first_index() const noexcept { return first_index_; }
  [[nodiscard]] Status status(ItemIndex item) const noexcept;
  /// The first item from that one on which is not settled, or else the batch's size.
  [[nodiscard]] ItemIndex first_pending(ItemIndex from) const noexcept;
  /// False if each item that this thread has seen settled has succeeded.
  [[nodiscard]] bool has_errors() const noexcept { return has_errors_.load(std::memory_order_relaxed); }
  /// Returns the error of a settled item, or null if it succeeded.
  [[nodiscard]] std::exception_ptr error(ItemIndex item) const;

  /// Hands over the report of a settled item. That is null unless the map asked for reports.
  [[nodiscard]] std::shared_ptr<const TaskReport> take_report(ItemIndex item) noexcept {
    return reports_ != nullptr ? std::move(reports_[item]) : nullptr;
  }

  /// The array of all its items' slots, once one of them has succeeded.
  [[nodiscard]] virtual void* slots() noexcept = 0;
  /// Destroys what a settled item holds, once the reader is past it.
  virtual void discard(ItemIndex item) noexcept = 0;
  [[nodiscard]] bool needs_discarding() const noexcept { return needs_discarding_; }

  ItemIndex items_read = 0;  // the reader's own
  /// A KeptInputs, if the map keeps them. Only the reader uses its contents.
  std::shared_ptr<void> inputs;
  ExitDelay exit_delay;

 protected:
  explicit Batch(bool needs_discarding) noexcept;
  ~Batch();

  void record(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
              CallbackQueue& to_run) noexcept;
  /// Whether destroying it may destroy an exception, an input or a progress callback.
  [[nodiscard]] bool may_hold_user_objects() const noexcept;
  void close() noexcept;

 private:
  /// Has a bit for each of 64 items.
  struct StatusBits {
    std::atomic<std::uint64_t> settled;
    std::atomic<std::uint64_t> failed;
    std::atomic<std::uint64_t> cancelled;
  };
  struct Failure {
    ItemIndex first;
    ItemIndex end;
    std::exception_ptr error;
  };

  void set_bits(std::atomic<std::uint64_t> StatusBits::* kind, ItemIndex first, ItemIndex end) noexcept;

  std::shared_ptr<Batch> self_;
  std::shared_ptr<MapState> map_;
  std::size_t first_index_ = 0;
  bool needs_discarding_;
  std::atomic<bool> has_errors_ = false;
  std::shared_ptr<TaskReport>* reports_ = nullptr;  // the job's, one for each item
  ItemIndex size_ = 0;
  std::vector<StatusBits> statuses_;
  std::vector<Failure> failures_;  // in order; guarded by the map's lock
};

/// A copy of each item's element.
template <class Input>
using KeptInputs = std::vector<std::optional<Input>>;

template <class R>
class ValueBatch : public Batch {
 public:
  void discard(ItemIndex item) noexcept final {
    if (status(item) == Status::succeeded) values[item].reset();
    static_cast<void>(take_report(item));
  }

  void* slots() noexcept final { return values.data(); }

  /// Of a group's items only the last has a value, which is their sum.
  [[nodiscard]] auto& value_of(ItemIndex item) { return values[item - first_with_value_]; }

  ValueSlots<Stored<R>> values;

 protected:
  ValueBatch(ItemIndex items, bool is_group)
      : Batch(!std::is_trivially_destructible_v<Stored<R>>),
        values(is_group ? 1 : items),
        first_with_value_(is_group ? items - 1 : 0) {}
  ~ValueBatch() = default;

 private:
  ItemIndex first_with_value_;
};

template <class R, class JobKind>
class BatchJob : public ValueBatch<R>, public JobKind {
 public:
  BatchJob(ItemIndex items, bool is_group) : ValueBatch<R>(items, is_group) { this->size = items; }

  Job& job() noexcept final { return *this; }
  void publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
               CallbackQueue& to_run) noexcept final {
    this->record(first, count, ending, error, to_run);
  }

 protected:
  ~BatchJob() = default;
};

}  // namespace isopool::detail
