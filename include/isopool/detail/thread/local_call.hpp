// Calls that run in this process, on a thread pool.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/broadcast.hpp"
#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/store_result.hpp"
#include "isopool/detail/map/batch.hpp"
#include "isopool/detail/schedule/borrower.hpp"

namespace isopool::detail {

/// A thread's position among consecutive items. Other threads read it, and can make the thread stop.
struct LocalRun {
  /// The item that is running. Those before it have succeeded, and a store here releases their values.
  std::atomic<ItemIndex> item = 0;
  ItemIndex end = 0;
  std::atomic<bool> needs_attention = false;
};

class LocalJob : public Job {
 public:
  /// Runs one item at least, and stores the values or throws an error. `items.item` is left at the last one
  /// run.
  virtual void run(LocalRun& items) = 0;

 protected:
  ~LocalJob() = default;
};

/// An argument converts to its parameter's type, as it would for a process. But std::ref stays a
/// reference, and a derived class is not sliced.
template <class Param, class Arg>
struct LocalArgument {
  using Plain = std::remove_cvref_t<Param>;
  using Given = std::decay_t<Arg>;
  static constexpr bool converts =
      !is_broadcast<Given> && !is_borrowed<Given> && std::is_same_v<std::unwrap_reference_t<Given>, Given> &&
      std::is_convertible_v<Arg, Plain> && !(std::is_class_v<Plain> && std::is_base_of_v<Plain, Given>);
  static constexpr bool is_view = Keeping<Plain>::is_view && (converts || std::is_same_v<Plain, Given>);

  using Type = std::conditional_t<converts || is_view, Plain, Given>;
  using Kept = typename Keeping<Type>::Kept;
  using Passed = decltype(Keeping<Type>::pass(std::declval<Kept&>()));

  static decltype(auto) keep(Arg&& argument) { return detail::keep_as<Type>(std::forward<Arg>(argument)); }
};

template <class T>
struct ResetAtEnd {
  ~ResetAtEnd() { optional.reset(); }

  std::optional<T>& optional;
};

template <TaskUse Use, class F, class Params, class... Args>
class LocalCall;

template <TaskUse Use, class F, class... Params, class... Args>
class LocalCall<Use, F, TypeList<Params...>, Args...> {
  using KeptArguments = std::tuple<typename LocalArgument<Params, Args>::Kept...>;

  using Callee = CalleeOf<Use, F, typename LocalArgument<Params, Args>::Passed...>;
  static constexpr bool can_call =
      std::is_invocable_v<Callee, typename LocalArgument<Params, Args>::Passed...>;
  static constexpr bool takes_one_integer =
      sizeof...(Args) == 1 && (CountableInteger<typename LocalArgument<Params, Args>::Kept> && ...);

 public:
  static constexpr bool loads_from_archive = false;
  static constexpr bool uses_archive = false;

  static consteval bool is_valid() {
    constexpr bool can_keep =
        (std::is_constructible_v<typename LocalArgument<Params, Args>::Type, Args> && ...);
    static_assert(can_call,
                  "isopool: the task cannot be called with these arguments; check their number and types, "
                  "put any options before the task, and pass a non-const reference with std::ref or use "
                  "run or for_each. Default arguments do not apply, a future needs after(), an Emitter needs "
                  "stream(), and make_actor needs a matching constructor");
    static_assert(can_keep || !can_call,
                  "isopool: an argument cannot be copied; pass it with std::move or std::ref");
    return can_call && can_keep;
  }

  using Result = std::remove_cvref_t<typename std::conditional_t<
      can_call, std::invoke_result<Callee, typename LocalArgument<Params, Args>::Passed...>,
      std::type_identity<void>>::type>;

  class Single : public TaskState<Result, LocalJob> {
   public:
    explicit Single(const F& /*task*/) {}

    template <class Task>
    std::exception_ptr bind(Task&& task, Args&&... args) {
      bound_.emplace(std::forward<Task>(task), std::forward<Args>(args)...);
      return nullptr;
    }

    void run(LocalRun& /*items*/) override {
      // What the task holds is gone by the time its future is done.
      const ResetAtEnd<Bound> reset{bound_};
      invoke(this->value, static_cast<Callee>(bound_->task), bound_->arguments);
    }

    void release() noexcept override {
      bound_.reset();
      this->release_producer();
    }
    bool try_release() noexcept override {
      return !bound_ && this->try_release_future(std::is_trivially_destructible_v<Stored<Result>>);
    }

   private:
    struct Bound {
      template <class Task>
      explicit Bound(Task&& callable, Args&&... args)  // NOLINT(*-forwarding-reference-overload)
          : task(std::forward<Task>(callable)),
            arguments(LocalArgument<Params, Args>::keep(std::forward<Args>(args))...) {}
      F task;
      KeptArguments arguments;
    };

    std::optional<Bound> bound_;
  };

  class BatchBuilder {
   public:
    static constexpr bool lists_broadcasts = false;
    static consteval bool can_count(std::size_t /*parameter*/) { return takes_one_integer; }

    explicit BatchBuilder(std::shared_ptr<const F> task) : task_(std::move(task)) {}

    std::exception_ptr add(Args&&... args) {
      items_.emplace_back(std::in_place, LocalArgument<Params, Args>::keep(std::forward<Args>(args))...);
      return nullptr;
    }
    [[nodiscard]] bool is_heavy() const noexcept { return false; }

    [[nodiscard]] std::size_t most_counted_items() const noexcept {
      return std::numeric_limits<ItemIndex>::max();
    }
    /// Ends a batch of one item with so many more, each of which has an argument that is one higher.
    void count_up(std::size_t /*parameter*/, std::size_t items) noexcept { counted_ = items; }

    /// A batch of what was added, or of one item that will be failed if that is nothing.
    std::shared_ptr<Batch> finish() {
      const auto size = static_cast<ItemIndex>(items_.size() + std::exchange(counted_, 0));
      auto batch = std::make_shared<Many>(std::max(size, ItemIndex{1}), GroupTask<F>);
      batch->task = task_;
      batch->items = std::exchange(items_, {});
      return batch;
    }

   private:
    std::shared_ptr<const F> task_;
    std::vector<std::optional<KeptArguments>> items_;
    std::size_t counted_ = 0;
  };

 private:
  struct Many final : BatchJob<Result, LocalJob> {
    using BatchJob<Result, LocalJob>::BatchJob;

    void run(LocalRun& position) override {
      const ItemIndex end = position.end;
      for (ItemIndex item = position.item.load(std::memory_order_relaxed);;) {
        run_item(item);
        if (++item == end || position.needs_attention.load(std::memory_order_relaxed)) return;
        position.item.store(item, std::memory_order_release);
      }
    }

    KeptArguments take_arguments(ItemIndex item) {
      if constexpr (takes_one_integer) {
        using Integer = std::tuple_element_t<0, KeptArguments>;
        if (items.size() == 1)
          return {static_cast<Integer>(static_cast<std::uint64_t>(std::get<0>(*items[0])) + item)};
      }
      const ResetAtEnd<KeptArguments> reset{items[item]};
      return std::move(*items[item]);
    }

    void run_item(ItemIndex item) {
      OffStack<KeptArguments> arguments([&] { return take_arguments(item); });
      if constexpr (GroupTask<F>) {
        std::apply(
            [&](auto&... kept) {
              task->add(sum, Keeping<typename LocalArgument<Params, Args>::Type>::pass(kept)...);
            },
            *arguments);
        if (item + 1 == this->size) this->value_of(item).emplace(std::move(*sum));
      } else if constexpr (SharedCallee<Callee>) {
        invoke(this->values[item], *task, *arguments);
      } else {
        static_assert(std::is_copy_constructible_v<F>,
                      "isopool: map calls its task from many threads, so the task must be copyable or have "
                      "a const operator()");
        OffStack<F> own([&] { return *task; });
        invoke(this->values[item], static_cast<Callee>(*own), *arguments);
      }
    }

    void release() noexcept override {
      task.reset();
      items = decltype(items)();
      this->close();
    }
    bool try_release() noexcept override { return false; }

    std::shared_ptr<const F> task;
    std::vector<std::optional<KeptArguments>> items;
    std::optional<std::conditional_t<GroupTask<F>, Result, std::monostate>> sum;  // of a group's items so far
  };

  template <class Task>
  static void invoke(auto& slot, Task&& task, KeptArguments& arguments) {
    std::apply(
        [&](auto&... kept) {
          store_result<Result>(slot, std::forward<Task>(task),
                               Keeping<typename LocalArgument<Params, Args>::Type>::pass(kept)...);
        },
        arguments);
  }
};

struct LocalCalls {
  static constexpr bool encodes = false;
  static constexpr bool shares_arrays = true;
  template <class Param, class Arg>
  using HeldAs = typename LocalArgument<Param, Arg>::Type;
  template <class F, class... Args>
  using Call = LocalCall<TaskUse::one_call, F, typename ParametersFor<F, Args...>::type, Args...>;
  template <class F, class... Args>
  using MapCall = LocalCall<TaskUse::map, F, typename ParametersFor<F, Args...>::type, Args...>;
};

}  // namespace isopool::detail
