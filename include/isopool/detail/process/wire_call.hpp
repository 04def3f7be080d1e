// Calls that are encoded, to run in another process.
#pragma once

#include <array>
#include <exception>
#include <limits>
#include <memory>
#include <numeric>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/sandbox_refusal.hpp"
#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/process/wire_argument.hpp"
#include "isopool/detail/process/wire_results.hpp"

namespace isopool::detail {

[[nodiscard]] inline Audience audience_of(const Backend& pool) noexcept {
  return pool.is_sandboxed() ? Audience::sandbox : Audience::trusted;
}

/// `SharesMemory` says whether the workers can write to the caller's SharedArrays.
template <bool SharesMemory, TaskUse Use, class F, class Params, class... Args>
class WireCall;

template <bool SharesMemory, TaskUse Use, class F, class... Params, class... Args>
class WireCall<SharesMemory, Use, F, TypeList<Params...>, Args...> {
  using Callee = CalleeOf<Use, F, Passed<Params>...>;
  static constexpr bool by_reference = (is_writable_reference<Params> || ...);
  static constexpr bool can_call =
      std::is_invocable_v<Callee, Passed<Params>...> &&
      (std::is_convertible_v<typename StandsFor<Args>::Argument, const std::remove_cvref_t<Params>&> && ...);
  static constexpr bool has_state = !std::is_pointer_v<F> && !StatelessTask<F>;
  /// Any type that crosses stands in for a task that does not have to.
  using SavedTask = std::conditional_t<has_state, F, int>;
  static constexpr bool shares_arguments = (SharedArgument<Params, Args> || ...);
  /// The bytes of all the arguments, or 0 unless all are copied as they are.
  static constexpr std::size_t verbatim_size = (WireArgument<Params, Args>::is_verbatim && ...)
                                                   ? (WireArgument<Params, Args>::verbatim_size + ... + 0)
                                                   : 0;

 public:
  using Result =
      std::remove_cvref_t<typename std::conditional_t<can_call, std::invoke_result<Callee, Passed<Params>...>,
                                                      std::type_identity<void>>::type>;

  static constexpr bool loads_from_archive = traits_of<Stored<Result>>.uses_archive;
  static constexpr bool uses_archive = traits_of<Stored<Result>, SavedTask, Kept<Params>...>.uses_archive;

  /// As `is_valid()`, but never a compile error.
  static consteval bool can_cross() {
    if constexpr (!can_call || by_reference || std::is_member_pointer_v<F>) {
      return false;
    } else {
      return traits_of<SavedTask, Stored<Result>, Kept<Params>...>.can_cross() &&
             !(WireArgument<Params, Args>::would_slice() || ...) &&
             (WireArgument<Params, Args>::can_receive() && ...);
    }
  }

  static consteval bool is_valid() {
    if constexpr (!task_can_cross<F>()) {
      return false;
    } else if constexpr (!can_call && !by_reference) {
      static_assert(can_call,
                    "isopool: the task cannot be called with these arguments; check their number and types, "
                    "and put any options before the task. Default arguments do not apply, a future needs "
                    "after(), an Emitter needs stream(), and make_actor needs a matching constructor");
      return false;
    } else {
      constexpr bool slices = (WireArgument<Params, Args>::would_slice() || ...);
      static_assert(!slices,
                    "isopool: only the base class of this argument would reach the worker; pass a "
                    "std::unique_ptr to the base, and export the derived class with BOOST_CLASS_EXPORT");
      static_assert(SharesMemory || !traits_of<Stored<Result>, Kept<Params>...>.has_writable_array,
                    "isopool: a writable SharedArray cannot be sent to another machine; use "
                    "SharedArray<const T>, and return what the task computes");
      constexpr bool can_share = (WireArgument<Params, Args>::can_receive() && ...);
      static_assert(
          can_share,
          "isopool: a broadcast value is shared and cannot be moved from; take it as a const reference");
      return signature_can_cross<Result, Params...>() && !slices && can_share;
    }
  }

  /// Only for a call that is valid.
  static consteval SandboxRefusal sandbox_refusal() {
    return detail::first_refusal(detail::refusal_to_return(TypeList<Stored<Result>>()),
                                 detail::refusal_to_send<SavedTask>(),
                                 detail::refusal_to_send<Kept<Params>>()...);
  }

  class Single : public WireTask<Result> {
   public:
    explicit Single(const F& callable) { describe(*this, entry_of<false>(callable)); }

    /// Returns the error that the future is to fail with, if any.
    std::exception_ptr bind([[maybe_unused]] const F& callable, Args&&... args) {
      if constexpr (!has_state && !shares_arguments && verbatim_size <= Payload::small_size &&
                    (verbatim_size != 0 || sizeof...(Args) == 0)) {
        std::byte* place = this->payload.make_small(verbatim_size);
        copy_arguments(place, audience_of(*this->backend), std::forward<Args>(args)...);
        return nullptr;
      } else {
        Writer writer;
        writer.audience = audience_of(*this->backend);
        std::exception_ptr failure = save_task<false>(writer, callable, nullptr, args...);
        this->set_task_size(writer.size());
        if (!failure)
          failure = save_arguments(writer, WireArgument<Params, Args>::convert(std::forward<Args>(args))...);
        if (writer.attachment_count() != 0 && writer.holds_descriptor(0))
          (WireArgument<Params, Args>::consume(args), ...);  // NOLINT(*-use-after-move): saving moves none
        if (!failure) writer.finish_into(this->payload);
        return failure;
      }
    }
  };

  class BatchBuilder {
    /// An object that the items do not share is loaded afresh for each.
    static constexpr bool shares_task = [] {
      if constexpr (has_state && SharedCallee<Callee>) {
        return !TravelsInline<F>;
      } else {
        return false;
      }
    }();

    static constexpr std::size_t heavy_size = inline_limit / 2;

   public:
    /// Whether a batch has one list of Broadcasts, that of its first item.
    static constexpr bool lists_broadcasts = shares_arguments;

    explicit BatchBuilder(std::shared_ptr<const F> task)
        : task_(std::move(task)), entry_(entry_of<shares_task>(*task_)) {}

    void set_pool(const Backend& pool) noexcept { writer_.audience = audience_of(pool); }

    /// Returns the error that this item is to fail with, if any. Then it was not added.
    std::exception_ptr add(Args&&... args) {
      if (offsets_.count() == 0) {
        if (std::exception_ptr failure = begin_batch(args...)) return failure;
      }
      const std::size_t offset = writer_.size();
      const std::size_t attachments = writer_.attachment_count();
      std::exception_ptr failure =
          save_arguments(writer_, WireArgument<Params, Args>::convert(std::forward<Args>(args))...);
      if (failure) {
        writer_.roll_back(offset, attachments);
      } else {
        if (offsets_.count() == 0) first_attachments_ = writer_.attachment_count();
        offsets_.add(offset, writer_.size() - offset);
      }
      return failure;
    }

    /// Adds items like the last, where there is already room. It is apart from the builder, which any store
    /// of bytes might change, so that a loop can keep it in registers.
    class Row {
     public:
      explicit Row(BatchBuilder& builder) noexcept : builder_(builder), place_(builder.writer_.extend(0)) {}
      Row(const Row&) = delete;
      Row& operator=(const Row&) = delete;
      ~Row() {
        static_cast<void>(builder_.writer_.extend(added_ * verbatim_size));
        builder_.offsets_.add_alike(added_);
      }

      void add(Args&&... args) {
        copy_arguments(place_, builder_.writer_.audience, std::forward<Args>(args)...);
        ++added_;
      }

     private:
      BatchBuilder& builder_;
      std::byte* place_;
      ItemIndex added_ = 0;
    };

    /// Whether a worker can count that parameter up by itself, and get what converting each integer would
    /// give.
    static consteval bool can_count(std::size_t parameter) {
      constexpr std::array<bool, sizeof...(Params)> is_integer{
          CountableInteger<std::remove_cvref_t<Params>>...};
      return verbatim_size != 0 && verbatim_size <= heavy_size && is_integer[parameter];
    }
    /// Returns zero if the task object leaves no room.
    [[nodiscard]] std::size_t most_counted_items() const noexcept {
      return writer_.size() <= heavy_size ? std::numeric_limits<ItemIndex>::max() : 0;
    }
    /// Ends a batch of one item with so many more, in each of which that parameter is one higher.
    void count_up(std::size_t parameter, std::size_t items) noexcept {
      constexpr std::array<std::size_t, sizeof...(Params)> sizes{
          WireArgument<Params, Args>::verbatim_size...};
      const std::size_t offset = std::accumulate(sizes.begin(), sizes.begin() + parameter, std::size_t{0});
      counter_ = {static_cast<std::uint16_t>(offset), static_cast<std::uint16_t>(sizes[parameter])};
      offsets_.add_alike(static_cast<ItemIndex>(items));
    }

    /// How many items a Row can take. They do not make a light batch heavy.
    [[nodiscard]] std::size_t room_in_row() const noexcept
      requires(verbatim_size != 0)
    {
      const std::size_t light = is_heavy() ? writer_.room() : heavy_size - 1 - (writer_.size() - task_size_);
      return std::min(writer_.room(), light) / verbatim_size;
    }

    /// Every slice lists all of its batch's arrays, which without shared memory means copying them. And a
    /// batch's memory is freed only as a whole, which would also keep an item's descriptor open.
    [[nodiscard]] bool is_heavy() const noexcept {
      if (writer_.size() - task_size_ >= heavy_size) return true;
      return verbatim_size == 0 &&
             (writer_.attachment_count() - first_attachments_ >= (SharesMemory ? 16 : 1) ||
              (writer_.attachment_count() != 0 && writer_.holds_descriptor(task_attachments_)));
    }

    /// A batch of what was added, or of one item that will be failed if that is nothing.
    std::shared_ptr<Batch> finish() {
      auto batch =
          std::make_shared<WireBatch<Result>>(std::max(offsets_.count(), ItemIndex{1}), GroupTask<F>);
      describe(*batch, entry_);
      last_size_ = std::min(writer_.size(), inline_limit);
      writer_.finish_into(batch->payload);
      batch->set_task_size(task_size_);
      batch->counter = std::exchange(counter_, {});
      batch->offsets = std::exchange(offsets_, {});
      return batch;
    }

   private:
    std::exception_ptr begin_batch(const std::remove_reference_t<Args>&... args) {
      writer_.clear();
      writer_.reserve(last_size_);
      std::exception_ptr failure = save_task<shares_task>(writer_, *task_, &shared_task_, args...);
      task_size_ = writer_.size();
      task_attachments_ = writer_.attachment_count();
      return failure;
    }

    std::shared_ptr<const F> task_;
    SharedValue shared_task_;
    const TaskEntry* entry_;
    Writer writer_;
    ItemOffsets offsets_;
    ArgumentCounter counter_;
    std::size_t last_size_ = 0;  // the next batch is likely to be alike
    std::size_t task_size_ = 0;
    std::size_t task_attachments_ = 0;
    std::size_t first_attachments_ = 0;  // of the task object and the first item
  };

 private:
  template <bool SharesTask>
  static const TaskEntry* entry_of([[maybe_unused]] const F& task) {
    if constexpr (std::is_pointer_v<F>) {
      return &detail::registered_entry(task);
    } else if constexpr (SharesTask) {
      return &object_entry<TaskPlace::in_list, Callee, Params...>;
    } else if constexpr (has_state && shares_arguments) {
      return &object_entry<TaskPlace::after_list, Callee, Params...>;
    } else {
      return &object_entry<TaskPlace::alone, Callee, Params...>;
    }
  }

  static void describe(WireJob& job, const TaskEntry* entry) noexcept {
    job.task = entry;
    job.has_plain_result = !traits_of<Stored<Result>>.may_run_user_code;
    job.copies_result_at_once = CopiedAtOnce<Result>;
  }

  /// Saves all that the items of a job have in common.
  template <bool SharesTask>
  static std::exception_ptr save_task([[maybe_unused]] Writer& writer, [[maybe_unused]] const F& task,
                                      [[maybe_unused]] SharedValue* shared_task,
                                      [[maybe_unused]] const std::remove_reference_t<Args>&... args) {
    if constexpr (shares_arguments) {
      try {
        Position position = 0;
        (WireArgument<Params, Args>::list(writer, position++, args), ...);
        if constexpr (!SharesTask) writer.write(end_of_list);
      } catch (...) {
        return serialization_failure("serialize a broadcast value");
      }
    }
    if constexpr (has_state) {
      try {
        if constexpr (SharesTask) {
          shared_task->list(writer, task_position, typeid(F), &save_argument_as<F, F>, std::addressof(task),
                            nullptr);
          writer.write(end_of_list);
        } else {
          detail::save_argument(writer, task);
        }
      } catch (...) {
        return serialization_failure("serialize the task object");
      }
    }
    return nullptr;
  }

  static void copy_arguments([[maybe_unused]] std::byte*& place, [[maybe_unused]] Audience audience,
                             Args&&... args) {
    (WireArgument<Params, Args>::copy_to(place, audience,
                                         WireArgument<Params, Args>::convert(std::forward<Args>(args))),
     ...);
  }

  template <class... Values>
  static std::exception_ptr save_arguments([[maybe_unused]] Writer& writer, const Values&... arguments) {
    try {
      (WireArgument<Params, Args>::save(writer, arguments), ...);
      return nullptr;
    } catch (...) {
      return serialization_failure("serialize an argument");
    }
  }
};

template <bool SharesMemory>
struct WireCalls {
  static constexpr bool encodes = true;
  static constexpr bool shares_arrays = SharesMemory;
  template <class Param, class Arg>
  using HeldAs = std::remove_cvref_t<Param>;
  template <class F, class... Args>
  using Call =
      WireCall<SharesMemory, TaskUse::one_call, F, typename ParametersFor<F, Args...>::type, Args...>;
  template <class F, class... Args>
  using MapCall = WireCall<SharesMemory, TaskUse::map, F, typename ParametersFor<F, Args...>::type, Args...>;
};

}  // namespace isopool::detail
