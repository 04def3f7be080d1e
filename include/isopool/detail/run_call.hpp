// The way from `run` to a task that also carries errno and the writable arguments, and from its result to the
// caller.
#pragma once

#include <array>
#include <cerrno>
#include <cstddef>
#include <numeric>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/carried_task.hpp"
#include "isopool/detail/run_arguments.hpp"
#include "isopool/detail/submitter.hpp"

namespace isopool::detail {

template <class R, class Written>
struct RunOutcomeFor;
template <class R, class... Written>
struct RunOutcomeFor<R, TypeList<Written...>> {
  using type = std::tuple<Stored<R>, int, Written...>;  // the value, errno, and the writable arguments
};

/// The task that a worker runs. It is a plain aggregate, and so crosses member by member.
template <class F, class Task, class... Arguments>
struct RunBody {
  using IsopoolParameters = TypeList<typename Arguments::Sent..., int>;
  using IsopoolNamedAs = F;
  using Callee = CalleeOf<TaskUse::one_call, F, typename Arguments::Given...>;
  using Value = std::remove_cvref_t<std::invoke_result_t<Callee, typename Arguments::Given...>>;
  using Outcome = typename RunOutcomeFor<Value, Concatenated<typename Arguments::Written...>>::type;

  [[nodiscard]] const TaskEntry& named_task() const noexcept { return task.entry(); }

  template <class... Sent>
  Outcome operator()(Sent&&... arrived) {
    return call(std::forward_as_tuple(std::forward<Sent>(arrived)...),
                std::index_sequence_for<Arguments...>());
  }

  template <class Tuple, std::size_t... I>
  Outcome call(const Tuple& arrived, std::index_sequence<I...> /*positions*/) {
    OffStack<std::optional<Stored<Value>>> value;
    auto&& callee = task.get();
    int error = std::get<sizeof...(I)>(arrived);
    const auto invoke = [&]<class... Args>(Args&&... args) {
      errno = error;
      detail::store_result<Value>(*value, static_cast<Callee>(callee),
                                  pass<Arguments>(std::forward<Args>(args))...);
      error = errno;
    };
    invoke(Arguments::get(static_cast<std::tuple_element_t<I, Tuple>>(std::get<I>(arrived)))...);
    return std::make_from_tuple<Outcome>(std::tuple_cat(std::forward_as_tuple(std::move(**value), error),
                                                        Arguments::written(std::get<I>(arrived))...));
  }

  /// What was made for the call is an lvalue too, if the task is to take it as one.
  template <class Argument, class Arg>
  static decltype(auto) pass(Arg&& argument) noexcept {
    if constexpr (is_const_reference<typename Argument::Given>) {
      return std::as_const(argument);
    } else {
      return static_cast<std::conditional_t<is_writable_reference<typename Argument::Given>, Arg&, Arg&&>>(
          argument);
    }
  }

  [[no_unique_address]] Task task;
};

/// Sets errno as it goes, after all that might change it.
class ErrnoSetter {
 public:
  ErrnoSetter() noexcept = default;
  ErrnoSetter(const ErrnoSetter&) = delete;
  ErrnoSetter& operator=(const ErrnoSetter&) = delete;
  ~ErrnoSetter() { errno = value; }

  int value = errno;
};

/// A misuse fails one static_assert, and nothing behind that is instantiated. `CopiesArrays` is for a
/// sandbox.
template <class Calls, class F, class Params, bool CopiesArrays, class... Args>
class RunCall;

template <class Calls, class Param>
concept TakesWritableArray =
    Calls::encodes && Calls::shares_arrays && CopiedBackArray<std::remove_cvref_t<Param>>;

template <class Calls, class F, class... Params, bool CopiesArrays, class... Args>
class RunCall<Calls, F, TypeList<Params...>, CopiesArrays, Args...> {
  template <class Param>
  static consteval auto choose_argument() {
    if constexpr (CopiesArrays && TakesWritableArray<Calls, Param>) {
      return std::type_identity<CopiedArrayArgument<Param>>();
    } else {
      return std::type_identity<RunArgument<Calls::encodes, Param>>();
    }
  }
  template <class Param>
  using Argument = typename decltype(choose_argument<Param>())::type;
  /// An array that is not the caller's own, such as a future's, has nowhere to come back to, and is refused.
  static constexpr bool differs_in_sandbox =
      !CopiesArrays && (TakesWritableArray<Calls, Params> || ...) &&
      ((!TakesWritableArray<Calls, Params> ||
        std::is_same_v<std::remove_cvref_t<Params>, std::remove_cvref_t<Args>>) &&
       ...);
  using Body = RunBody<F, CarriedTask<Calls::encodes, F>, Argument<Params>...>;

 public:
  /// `others` are futures of void that the task is to wait for.
  template <class Task, class... Others>
  static auto run(const Submitter<Calls>& submitter, const TaskOptions& options, Task&& task, Args&&... args,
                  Others... others) {
    if constexpr (!can_call()) {
      return Unusable();
    } else if constexpr (!can_cross()) {
      return std::conditional_t<is_instance_of<Calls, IfItCrosses>, CannotCross, Unusable>();
    } else {
      if constexpr (differs_in_sandbox) {
        if (submitter.is_sandboxed()) {
          return RunCall<Calls, F, TypeList<Params...>, true, Args...>::run(
              submitter, options, std::forward<Task>(task), std::forward<Args>(args)...,
              std::move(others)...);
        }
      }
      ErrnoSetter error;
      if constexpr (((Writable<Params> || Argument<Params>::Written::size != 0) + ... + 0) > 1) {
        WrittenMemory memory;
        (Argument<Params>::list_written(args, memory), ...);
        memory.require_disjoint();
      }
      const auto future = submitter.submit(
          options, Body{CarriedTask<Calls::encodes, F>::of(std::forward<Task>(task))},
          Argument<Params>::send(std::forward<Args>(args))..., int{error.value}, std::move(others)...);
      if constexpr (std::is_same_v<decltype(future), const CannotCross>) {
        return CannotCross();
      } else {
        FutureState<typename Body::Outcome>& state = FutureAccess::state(future);
        state.await_value_or_end_task();
        typename Body::Outcome& outcome = *state.value;
        // NOLINTNEXTLINE(bugprone-use-after-move): no writable argument has been moved from
        [&]<std::size_t... I>(std::index_sequence<I...>) {
          (write_back<I, Params>(args, outcome), ...);
        }(std::index_sequence_for<Args...>());
        error.value = std::get<1>(outcome);
        return static_cast<typename Body::Value>(std::move(std::get<0>(outcome)));
      }
    }
  }

 private:
  /// It converts to anything, so that the static_assert is the only error.
  struct Unusable {
    template <class T>
    operator T() const;  // NOLINT(*-explicit-*)
  };

  template <std::size_t I, class Param, class Outcome>
  static void write_back([[maybe_unused]] auto& argument, [[maybe_unused]] Outcome& outcome) {
    static constexpr std::array counts{Argument<Params>::Written::size...};
    if constexpr (counts[I] != 0) {
      Argument<Param>::write_back(
          argument, std::get<std::accumulate(counts.begin(), counts.begin() + I, std::size_t{2})>(outcome));
    }
  }

  template <class Param, class Arg>
  static constexpr bool converts =
      Writable<Param> ||
      std::is_convertible_v<typename StandsFor<typename Awaited<Calls, Arg>::type>::Argument,
                            const std::remove_cvref_t<Param>&>;

  static consteval bool can_call() {
    constexpr bool binds = ((!Writable<Params> || BindsToCallers<Params, Args>) && ...);
    static_assert(
        binds,
        "isopool: this task could change an argument, but the change would not reach the caller; give a "
        "non-const object of the parameter's own type, with no proxy, conversion or broadcast, or take "
        "it by value or const reference. An array goes to a std::span");
    if constexpr (!binds) {
      return false;
    } else {
      constexpr bool is_invocable =
          std::is_invocable_v<CalleeOf<TaskUse::one_call, F, typename Argument<Params>::Given...>,
                              typename Argument<Params>::Given...> &&
          (converts<Params, Args> && ...);
      static_assert(
          is_invocable,
          "isopool: the task cannot be called with these arguments; check their number and types, and put "
          "any options before the task. Default arguments do not apply, a future needs after(), and a "
          "HostFunction is made explicitly. If the task has an auto parameter, make its spans yourself");
      return is_invocable;
    }
  }

  static consteval bool can_cross() {
    if constexpr (!Calls::encodes) {
      return true;
    } else if constexpr (is_instance_of<Calls, IfItCrosses>) {
      return traits_of<CarriedTask<true, F>>.can_cross();  // the Submitter looks at the rest
    } else {
      return task_can_cross<F>();
    }
  }
};

template <class Calls, class F, class... Args>
using RunCallFor =
    RunCall<Calls, std::decay_t<F>,
            typename RunParameters<std::decay_t<F>, typename Awaited<Calls, Args>::type...>::type, false,
            Args...>;

/// The opposite of `unless_void`.
template <class Arg>
auto if_void([[maybe_unused]] const Arg& argument) {
  if constexpr (std::is_same_v<Arg, After<void>>) {
    return std::tuple(argument);
  } else {
    return std::tuple();
  }
}

/// Runs the task through that Submitter, and waits for it.
template <class Calls, class F, class... Args>
auto run_task(const Submitter<Calls>& submitter, const TaskOptions& options, F&& task, Args&&... args) {
  if constexpr ((std::is_same_v<std::remove_cvref_t<Args>, After<void>> || ...)) {
    const auto run = [&]<class... Given>(Given&&... given) {
      return std::apply(
          [&](auto... others) {
            return RunCallFor<Calls, F, Given...>::run(submitter, options, std::forward<F>(task),
                                                       std::forward<Given>(given)..., std::move(others)...);
          },
          std::tuple_cat(detail::if_void(args)...));
    };
    return std::apply(run, std::tuple_cat(detail::unless_void(std::forward<Args>(args))...));
  } else {
    return RunCallFor<Calls, F, Args...>::run(submitter, options, std::forward<F>(task),
                                              std::forward<Args>(args)...);
  }
}

}  // namespace isopool::detail
