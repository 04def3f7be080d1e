// The public members of the two classes below are the interface that every pool inherits.
#pragma once

#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/actor.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/loops.hpp"
#include "isopool/detail/map/zipped_input.hpp"
#include "isopool/detail/run_call.hpp"
#include "isopool/detail/submitter.hpp"
#include "isopool/future.hpp"
#include "isopool/map_results.hpp"
#include "isopool/options.hpp"

namespace isopool::detail {

/// This class has the members that do not depend on the types of tasks. Any thread may call them.
class ExecutorBase {
 public:
  ExecutorBase(const ExecutorBase&) = delete;
  ExecutorBase& operator=(const ExecutorBase&) = delete;

  /// Makes the pool refuse new work, and by default waits for the work that it has. You may call it more than
  /// once. On one of the pool's own threads, it does not wait for its caller.
  void shutdown(const ShutdownOptions& options = {});

  /// Starts a shutdown and never waits. It is safe in a signal handler.
  void request_shutdown(const ShutdownOptions& options = {}) noexcept { backend_->request_shutdown(options); }

  /// Returns the number of workers that the pool may have, not counting actors and spare workers.
  [[nodiscard]] int max_workers() const noexcept { return backend_->max_workers(); }

  /// Returns a consistent snapshot of the pool's counts, which includes every future that is already done.
  [[nodiscard]] PoolStats stats() const { return backend_->stats(); }

 protected:
  /// The pool must not have forked yet, so that a task which uses this object finds it whole, and gets an
  /// error.
  explicit ExecutorBase(std::shared_ptr<Backend> backend) noexcept;
  /// Shuts the pool down, and waits for its work.
  ~ExecutorBase();

  [[nodiscard]] const std::shared_ptr<Backend>& backend() const noexcept { return backend_; }
  /// For a pool that can be made only after its fork, and so had a stand-in until then.
  void replace_backend(std::shared_ptr<Backend> backend) noexcept;
  /// Whether this object has static storage duration, as a global does.
  [[nodiscard]] bool is_static() const noexcept { return is_static_; }

 private:
  std::shared_ptr<Backend> backend_;
  bool is_static_;
  int exceptions_at_start_;
};

/// This class has the members that submit work. Any thread may call them, and their options go before the
/// task. `Calls` says how a task and its arguments reach a worker.
template <class Calls>
class BasicExecutor : public ExecutorBase {
  template <class F, class... Args>
  using CallFor = typename Calls::template Call<std::decay_t<F>, Args...>;
  template <class F, class... Ranges>
  using MapCallFor =
      typename Calls::template MapCall<std::decay_t<F>, typename InputCursor<Ranges>::Argument...>;

 public:
  /// Queues `task(args...)` and returns its Future. The arguments are copied or moved now. It blocks while
  /// `max_pending` tasks wait, unless an argument is an `after`. Throws ShutdownError, BrokenExecutor or
  /// UnregisteredTask if the pool cannot accept the task.
  template <NotOptions F, class... Args>
  auto submit(F&& task, Args&&... args) {
    return submit(no_options, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto submit(const TaskOptions& options, F&& task, Args&&... args) {
    return submitter().submit(options, std::forward<F>(task), std::forward<Args>(args)...);
  }

  /// Works like `submit`, but returns an optional Future. Where `submit` would block, the optional is empty
  /// and no argument has been moved from.
  template <NotOptions F, class... Args>
  [[nodiscard]] auto try_submit(F&& task, Args&&... args) {
    return try_submit(no_options, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  [[nodiscard]] auto try_submit(const TaskOptions& options, F&& task, Args&&... args) {
    if constexpr (HasAfter<Args...>) {
      return std::optional(submit(options, std::forward<F>(task), std::forward<Args>(args)...));
    } else {
      std::optional<Future<typename CallFor<F, Args...>::Result>> future;
      Reservation room(*backend(), 1, at_once);
      if (room.count() != 0) {
        future = submitter().submit_into(room, options, std::forward<F>(task), std::forward<Args>(args)...);
      }
      return future;
    }
  }

  /// Runs one task and waits for its value, like `submit(task, args...).take()`. A parameter of type `T&` or
  /// `std::span<T>` changes the caller's argument, and the task's `errno` is passed in and out. It returns or
  /// throws only when the task is no longer running.
  template <NotOptions F, class... Args>
  auto run(F&& task, Args&&... args) {
    return run(no_options, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto run(const TaskOptions& options, F&& task, Args&&... args) {
    return detail::run_task(submitter(), options, std::forward<F>(task), std::forward<Args>(args)...);
  }

  /// Calls `task` with one element from each range, until the shortest ends, and returns the MapResults. Each
  /// call is an item, and an exception, crash or timeout fails only its own item. A range may be the results
  /// of another map, and a Broadcast in place of a range gives every item the same value.
  ///
  /// An lvalue range must outlive the results, unless its size is known and there is no `buffer_size`.
  template <NotOptions F, class... Ranges>
    requires MapInputs<Ranges...>
  [[nodiscard]] auto map(F&& task, Ranges&&... ranges) {
    return map(MapOptions{}, std::forward<F>(task), std::forward<Ranges>(ranges)...);
  }

  template <class F, class... Ranges>
    requires MapInputs<Ranges...>
  [[nodiscard]] auto map(const MapOptions& options, F&& task, Ranges&&... ranges) {
    using Result = typename MapCallFor<F, Ranges...>::Result;
    return MapResults<Result>(
        start_map<void>(options, std::forward<F>(task), std::forward<Ranges>(ranges)...));
  }

  /// These overloads only turn a wrong input into a readable compile error.
  template <NotOptions F, class... Inputs>
    requires(sizeof...(Inputs) > 0 && !MapInputs<Inputs...>)
  auto map(F&& /*task*/, Inputs&&... /*inputs*/) {
    return refuse_map_inputs<Inputs...>();
  }

  template <class F, class... Inputs>
    requires(sizeof...(Inputs) > 0 && !MapInputs<Inputs...>)
  auto map(const MapOptions& /*options*/, F&& /*task*/, Inputs&&... /*inputs*/) {
    return refuse_map_inputs<Inputs...>();
  }

  /// Works like `map(task, range).outcomes()`, but each outcome also has `input()`, a copy of its element.
  /// Broadcasts may come before and after the one range.
  template <NotOptions F, class... Inputs>
  [[nodiscard]] auto map_with_input(F&& task, Inputs&&... inputs) {
    return map_with_input(MapOptions{}, std::forward<F>(task), std::forward<Inputs>(inputs)...);
  }

  template <class F, class... Inputs>
    requires(!OneRange<Inputs...>)
  auto map_with_input(const MapOptions& /*options*/, F&& /*task*/, Inputs&&... /*inputs*/) {
    static_assert(OneRange<Inputs...>,
                  "isopool: map_with_input takes one range; wrap a value that all items share in "
                  "isopool::broadcast(), and put any options before the task");
  }

  template <class F, class... Inputs>
    requires OneRange<Inputs...>
  [[nodiscard]] auto map_with_input(const MapOptions& options, F&& task, Inputs&&... inputs) {
    using Input = OwnCopy<
        std::ranges::range_value_t<std::tuple_element_t<first_range<Inputs...>, std::tuple<Inputs...>>>>;
    using Result = typename MapCallFor<F, Inputs...>::Result;
    static_assert(Copyable<Input>,
                  "isopool: map_with_input keeps a copy of each element, and these cannot be copied; use "
                  "map(...).outcomes(), whose index() says which element it was");
    return Outcomes<Result, Input>(
        start_map<Input>(options, std::forward<F>(task), std::forward<Inputs>(inputs)...));
  }

  /// Runs `task` as `map` does, waits for every item, and then throws the error of the first that failed. A
  /// parameter of type `T&` or `std::span<T>` changes that element of the caller's range.
  template <NotOptions F, class... Ranges>
  void for_each(F&& task, Ranges&&... ranges) {
    for_each(MapOptions{}, std::forward<F>(task), std::forward<Ranges>(ranges)...);
  }

  template <class F, class... Ranges>
  void for_each(const MapOptions& options, F&& task, Ranges&&... ranges) {
    if constexpr (MapInputs<Ranges...>) {
      Loops<Calls>(backend(), options).for_each(std::forward<F>(task), std::forward<Ranges>(ranges)...);
    } else {
      refuse_map_inputs<Ranges...>();
    }
  }

  /// Returns `init` combined with the result of every item, in input order. `combine(a, b)` must be
  /// associative, and is a task too. The result does not depend on the pool or its size. A failure cancels
  /// the other items, and is thrown once none is running.
  template <NotOptions Combine, class Sum, class F, class... Ranges>
  [[nodiscard]] std::decay_t<Sum> reduce(Combine&& combine, Sum&& init, F&& task, Ranges&&... ranges) {
    return reduce(MapOptions{}, std::forward<Combine>(combine), std::forward<Sum>(init),
                  std::forward<F>(task), std::forward<Ranges>(ranges)...);
  }

  template <class Combine, class Sum, class F, class... Ranges>
  [[nodiscard]] std::decay_t<Sum> reduce(const MapOptions& options, Combine&& combine, Sum&& init, F&& task,
                                         Ranges&&... ranges) {
    if constexpr (MapInputs<Ranges...>) {
      return Loops<Calls>(backend(), options)
          .template sum<MapUse::reduce>(std::forward<Combine>(combine), std::forward<Sum>(init),
                                        std::forward<F>(task), std::forward<Ranges>(ranges)...);
    } else {
      return refuse_map_inputs<Ranges...>(), std::forward<Sum>(init);
    }
  }

  /// Works like `reduce`, for a sum that is costly to copy, such as a histogram. Each group of items starts
  /// from a copy of `identity`, and `task(sum, elements...)` adds one item to that copy through a reference.
  template <NotOptions Combine, class Sum, class F, class... Ranges>
  [[nodiscard]] std::decay_t<Sum> fold(Combine&& combine, Sum&& identity, F&& task, Ranges&&... ranges) {
    return fold(MapOptions{}, std::forward<Combine>(combine), std::forward<Sum>(identity),
                std::forward<F>(task), std::forward<Ranges>(ranges)...);
  }

  template <class Combine, class Sum, class F, class... Ranges>
  [[nodiscard]] std::decay_t<Sum> fold(const MapOptions& options, Combine&& combine, Sum&& identity, F&& task,
                                       Ranges&&... ranges) {
    if constexpr (MapInputs<Ranges...>) {
      return Loops<Calls>(backend(), options)
          .template sum<MapUse::fold>(std::forward<Combine>(combine), std::forward<Sum>(identity),
                                      std::forward<F>(task), std::forward<Ranges>(ranges)...);
    } else {
      return refuse_map_inputs<Ranges...>(), std::forward<Sum>(identity);
    }
  }

  /// Runs `task(emitter, args...)`, and returns a Stream of the values that it emits. The task returns
  /// `void`.
  template <NotOptions F, class... Args>
  auto stream(F&& task, Args&&... args) {
    return stream(StreamOptions{}, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto stream(const StreamOptions& options, F&& task, Args&&... args) {
    return submitter().stream(options, std::forward<F>(task), std::tuple(), std::forward<Args>(args)...);
  }

  /// Constructs `T(args...)` in a worker of its own, in addition to the pool's `max_workers`. Returns a
  /// handle at once, without waiting for the constructor.
  template <class T, class... Args>
    requires std::is_class_v<T>
  [[nodiscard]] Actor<T> make_actor(Args&&... args) {
    auto handle = std::make_shared<ActorHandle>(backend(), is_static(), Calls::encodes);
    const JobRole role{.lane = handle->lane, .sets_up_lane = true};
    auto construct = detail::constructor_for<T, Calls::encodes>(args...);
    handle->watch(submitter(&role).submit({}, std::move(construct), std::forward<Args>(args)...));
    return Actor<T>(std::move(handle));
  }

 protected:
  using ExecutorBase::ExecutorBase;
  ~BasicExecutor() = default;

 private:
  template <class>
  friend class isopool::Future;

  [[nodiscard]] Submitter<Calls> submitter(const JobRole* role = nullptr) const noexcept {
    return {backend(), is_static(), role};
  }

  /// Keeps each element of the first range as a `KeptInput`, unless that is void.
  template <class KeptInput, class F, class... Ranges>
  MapReader start_map(const MapOptions& options, F&& task, Ranges&&... ranges) {
    using TypedCall = MapCallFor<F, Ranges...>;
    std::unique_ptr<MapInput> input;
    if constexpr (TypedCall::is_valid()) {
      const TaskName name = TaskName::of(task);
      input = std::make_unique<ZippedInput<TypedCall, KeptInput, Ranges...>>(
          *backend(), std::make_shared<const std::decay_t<F>>(std::forward<F>(task)),
          std::forward<Ranges>(ranges)...);
      input->task_name = name;
      input->delays_exit = TypedCall::loads_from_archive && is_static();
    }
    return MapReader(backend(), options, std::move(input));
  }

  template <class... Inputs>
  static auto refuse_map_inputs() {
    static_assert(
        MapInputs<Inputs...>,
        "isopool: each argument of map after the task must be a range, or else a value for all items "
        "in isopool::broadcast(); give at least one range, and put any options before the task. The same "
        "holds for for_each(task, ranges...), and for reduce and fold(combine, init, task, ranges...)");
  }

  template <class T, class F>
  auto continue_after(const Future<T>& source, F&& task) {
    const JobRole role{.yields_to_shutdown = true};
    return submitter(&role).submit(no_options, std::forward<F>(task), after(source));
  }
};

}  // namespace isopool::detail
