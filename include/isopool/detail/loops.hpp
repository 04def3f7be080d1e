// The way from `for_each`, `reduce` and `fold` to a map, and from its values to the caller.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/map/loop_body.hpp"
#include "isopool/detail/map/zipped_input.hpp"
#include "isopool/detail/submitter.hpp"

namespace isopool::detail {

/// It would lose a fraction, or high bits. Signs and the rounding of large integers are let pass.
template <class From, class To>
concept Narrows = std::is_arithmetic_v<From> && std::is_arithmetic_v<To> && !std::is_same_v<From, To> &&
                  (std::is_floating_point_v<From> == std::is_floating_point_v<To>
                       ? sizeof(To) < sizeof(From) || std::is_same_v<To, bool>
                       : std::is_floating_point_v<From>);

/// `Calls` says how a task and its arguments become a job. A misuse fails one static_assert, and nothing
/// behind that is instantiated.
template <class Calls>
class Loops {
 public:
  /// Both must outlive this.
  Loops(const std::shared_ptr<Backend>& backend, const MapOptions& options) noexcept
      : backend_(backend), options_(options) {}

  template <class F, class... Inputs>
  void for_each(F&& task, Inputs&&... inputs) const {
    using Params = typename LoopParameters<std::decay_t<F>, true, TypeList<>, Inputs...>::type;
    if constexpr (is_valid<std::decay_t<F>, Inputs...>(TypeList<>(), Params())) {
      if constexpr (Bound<Params, Inputs...>::differs_in_sandbox) {
        if (backend_->is_sandboxed()) {
          return Loops<InSandbox<Calls>>(backend_, options_)
              .for_each(std::forward<F>(task), std::forward<Inputs>(inputs)...);
        }
      }
      Bound<Params, Inputs...> bound(std::forward<Inputs>(inputs)...);
      if constexpr (decltype(bound)::writes_to_array) refuse_retries_in_place(options_);
      using Body = ForEachBody<Carried<F>, typename decltype(bound)::Arguments>;
      LoopSink sink;
      if constexpr (!std::is_void_v<typename Body::Result>) {
        sink = [&](Batch& batch, ItemIndex first, ItemIndex end) {
          auto& values = static_cast<ValueBatch<typename Body::Result>&>(batch).values;
          for (ItemIndex item = first; item != end; ++item)
            bound.write_back(batch.first_index() + item, *values[item]);
        };
      }
      run(MapUse::for_each, TaskName::of(task), bound, sink,
          [&] { return Body{Carried<F>::of(std::forward<F>(task)), bound.arguments()}; });
    }
  }

  /// `Use` is `reduce` or `fold`.
  template <MapUse Use, class Combine, class Init, class F, class... Inputs>
  std::decay_t<Init> sum(Combine&& combine, Init&& init, F&& task, Inputs&&... inputs) const {
    using Sum = std::decay_t<Init>;
    using Leading = std::conditional_t<Use == MapUse::fold, TypeList<Sum&>, TypeList<>>;
    using Params = typename LoopParameters<std::decay_t<F>, false, Leading, Inputs...>::type;
    std::vector<Sum> sums;  // of `init` and the groups that have been combined, and then of later groups
    sums.push_back(std::forward<Init>(init));
    if constexpr (is_valid_sum<Sum, std::decay_t<Combine>, std::decay_t<F>, Inputs...>(Leading(), Params())) {
      // Enough to spread the cost of a task, but few of a sum that may be large.
      constexpr std::size_t most_sums =
          std::is_trivially_copyable_v<Sum> ? std::max<std::size_t>(inline_limit / 2 / sizeof(Sum), 8) : 8;
      const CombineBody<Sum, Carried<Combine>> combining{
          Carried<Combine>::of(std::forward<Combine>(combine))};
      const LoopSink sink = [&](Batch& group, ItemIndex last, ItemIndex /*end*/) {
        sums.push_back(std::move(*static_cast<ValueBatch<Sum>&>(group).value_of(last)));
        if (sums.size() == most_sums) combine_all(combining, sums);
      };
      Bound<Params, Inputs...> bound(std::forward<Inputs>(inputs)...);
      using Arguments = typename decltype(bound)::Arguments;
      run(Use, TaskName::of(task), bound, sink, [&] {
        if constexpr (Use == MapUse::fold) {
          return FoldBody<Sum, Carried<F>, Arguments>{sums.front(), Carried<F>::of(std::forward<F>(task)),
                                                      bound.arguments()};
        } else {
          return ReduceBody<Sum, Carried<Combine>, Carried<F>, Arguments>{
              combining.combine, Carried<F>::of(std::forward<F>(task)), bound.arguments()};
        }
      });
      if (sums.size() != 1) combine_all(combining, sums);
    }
    return std::move(sums.front());
  }

 private:
  template <class F>
  using Carried = CarriedTask<Calls::encodes, std::decay_t<F>>;

  /// The inputs of one call, each with the parameter that takes it.
  template <class Params, class... Inputs>
  class Bound;

  template <class... Params, class... Inputs>
  class Bound<TypeList<Params...>, Inputs...> {
   public:
    using Arguments = LoopArguments<TypeList<Params...>, LoopInputFor<Calls, Params, Inputs>...>;
    static constexpr bool writes_to_array = ((Writable<Params> && SharesArray<Calls, Params, Inputs>) || ...);
    static constexpr bool differs_in_sandbox =
        ((SharesArray<Calls, Params, Inputs> && SandboxCopiesBack<Calls, Params, Inputs>) || ...);

    explicit Bound(Inputs&&... inputs)
        : items_(count_and_check(inputs...)),
          inputs_(LoopInputFor<Calls, Params, Inputs>(std::forward<Inputs>(inputs), items_)...) {
      WrittenMemory memory;
      std::apply(
          [&](const auto&... input) {
            items_ = std::min({items_, input.length()...});
            (input.list_written(memory, items_), ...);
          },
          inputs_);
      memory.require_disjoint();
    }

    [[nodiscard]] Arguments arguments() const {
      return std::apply([](const auto&... input) { return Arguments{detail::make_pack(input.held()...)}; },
                        inputs_);
    }
    /// Returns a tuple of the map's inputs.
    [[nodiscard]] auto sent() const {
      auto ranges = std::apply([](const auto&... input) { return std::tuple_cat(input.sent()...); }, inputs_);
      if constexpr (Arguments::has_index) {
        // The type depends on the inputs, so that a program with no loop does not compile this view.
        using Index = std::conditional_t<Arguments::has_index, std::size_t, void>;
        return std::tuple_cat(std::tuple(std::views::iota(Index{0}, Index{items_})), std::move(ranges));
      } else {
        return ranges;
      }
    }

    template <class Result>
    void write_back(std::size_t index, Result& result) const {
      [&]<std::size_t... I>(std::index_sequence<I...>) {
        (write_back_to<I>(index, result), ...);
      }(std::index_sequence_for<Inputs...>());
    }

   private:
    template <class Input>
    static std::size_t size_if_known([[maybe_unused]] Input& input) {
      if constexpr (std::ranges::sized_range<Input>) {
        return static_cast<std::size_t>(std::ranges::size(input));
      } else {
        return endless;
      }
    }

    static std::size_t count_and_check(Inputs&... inputs) {
      const std::size_t items = std::min({size_if_known(inputs)...});
      if constexpr ((Writable<Params> || ...)) {
        const std::array rows{bytes_if_contiguous(inputs, items)...};
        const std::array writes{Writable<Params>...};
        for (std::size_t written = 0; written != rows.size(); ++written) {
          for (std::size_t read = 0; read != rows.size(); ++read) {
            if (writes[written] && !writes[read]) refuse_shifted_overlap(rows[written], rows[read]);
          }
        }
      }
      return items;
    }

    template <class Input>
    static std::span<const std::byte> bytes_if_contiguous([[maybe_unused]] Input& input,
                                                          [[maybe_unused]] std::size_t items) {
      if constexpr (std::ranges::contiguous_range<Input> && std::ranges::sized_range<Input>) {
        return std::as_bytes(std::span(std::ranges::data(input), items));
      } else {
        return {};
      }
    }

    template <std::size_t I, class Result>
    void write_back_to([[maybe_unused]] std::size_t index, [[maybe_unused]] Result& result) const {
      static constexpr std::array counts{LoopInputFor<Calls, Params, Inputs>::Written::size...};
      if constexpr (counts[I] != 0 && Arguments::Written::size == 1) {
        std::get<I>(inputs_).write_back(index, result);
      } else if constexpr (counts[I] != 0) {
        std::get<I>(inputs_).write_back(
            index, std::get<std::accumulate(counts.begin(), counts.begin() + I, std::size_t{0})>(result));
      }
    }

    std::size_t items_;  // at most
    std::tuple<LoopInputFor<Calls, Params, Inputs>...> inputs_;
  };

  template <class Inputs, class MakeBody>
  void run(MapUse use, TaskName name, const Inputs& bound, const LoopSink& sink, MakeBody make_body) const {
    using Body = decltype(make_body());
    // On the heap from the start, since it may hold a large sum.
    const std::shared_ptr<const Body> owner(new Body(make_body()));
    // A thread lets go of its batch after the loop has returned. What the task has captured must end here.
    const auto body =
        Calls::encodes ? owner : std::shared_ptr<const Body>(std::shared_ptr<void>(), owner.get());
    std::apply(
        [&]<class... Ranges>(Ranges&&... ranges) {
          using Call = typename Calls::template MapCall<Body, typename InputCursor<Ranges>::Argument...>;
          if constexpr (Call::is_valid()) {
            auto input = std::make_unique<ZippedInput<Call, void, Ranges...>>(
                *backend_, body, std::forward<Ranges>(ranges)...);
            input->use = use;
            input->task_name = name;
            input->named_task = &body->named_task();
            run_loop(backend_, options_, std::move(input), sink);
          }
        },
        bound.sent());
  }

  /// Replaces the sums by one. A crash in `combine` must not end the program, so that runs in a worker too.
  template <class Body, class Sum>
  void combine_all(const Body& combining, std::vector<Sum>& sums) const {
    if constexpr (Calls::encodes) {
      const JobRole role{.combines_with = &combining.combine.entry()};
      const TaskOptions options = options_for_combining(options_, sums.size(), deadline_);
      Future<Sum> total =
          Submitter<Calls>(backend_, false, &role).submit(options, combining, std::exchange(sums, {}));
      await_combining(FutureAccess::state(total), deadline_);
      sums.push_back(*OffStack<Sum>([&] { return total.take(); }));
    } else {
      sums.push_back(*OffStack<Sum>([&] { return combining(std::exchange(sums, {})); }));
    }
  }

  template <class F, class... Inputs, class... Leading, class... Params>
  static consteval bool is_valid(TypeList<Leading...> /*leading*/, TypeList<Params...> /*parameters*/) {
    constexpr bool binds = ((!Writable<Params> || binds_to_callers<Params, Inputs>()) && ...);
    static_assert(
        binds,
        "isopool: this task could change an element, but the change would not reach the caller; give a "
        "non-const range of objects of the parameter's own type, with no proxy, conversion or broadcast, or "
        "take the element by value or const reference");
    if constexpr (!binds) {
      return false;
    } else {
      constexpr bool can_call =
          Callable<F, Leading..., Params...> &&
          ((Writable<Params> ||
            std::is_convertible_v<typename StandsFor<typename InputCursor<Inputs>::Argument>::Argument,
                                  const std::remove_cvref_t<Params>&>) &&
           ...);
      static_assert(
          can_call,
          "isopool: the task cannot be called with these elements; check their number and types, and put "
          "any options first. The task of fold takes the sum before them");
      if constexpr (can_call && Calls::encodes) {
        return task_can_cross<F>();
      } else {
        return can_call;
      }
    }
  }

  template <class Sum, class Combine, class F, class... Inputs, class... Leading, class... Params>
  static consteval bool is_valid_sum(TypeList<Leading...> leading, TypeList<Params...> parameters) {
    constexpr bool writes = (is_writable_reference<Params> || ...) ||
                            (requires { typename Signature<F>::Parameters; } && (Writable<Params> || ...));
    static_assert(!writes,
                  "isopool: the task of reduce or fold cannot change an element; use for_each for that");
    constexpr bool combines = Callable<Combine, Sum, Sum> && std::is_copy_constructible_v<Combine>;
    static_assert(combines || writes,
                  "isopool: combine(a, b) must be copyable, and take two sums of the initial value's type, "
                  "by value or const reference");
    if constexpr (writes || !combines) {
      return false;
    } else if constexpr (!is_valid<F, Inputs...>(leading, parameters)) {
      return false;
    } else if constexpr (!keeps_sum<Sum, Combine, F>(leading, parameters)) {
      return false;
    } else if constexpr (Calls::encodes) {
      return task_can_cross<Combine>() && require_crossing<Role::result, Sum>();
    } else {
      return true;
    }
  }

  template <class Sum, class Combine, class F, class... Leading, class... Params>
  static consteval bool keeps_sum(TypeList<Leading...> /*leading*/, TypeList<Params...> /*parameters*/) {
    constexpr bool is_fold = sizeof...(Leading) != 0;
    using Item = std::conditional_t<is_fold, Sum, ResultOfCall<F, Leading..., Params...>>;
    using Combined = ResultOfCall<Combine, Sum, Sum>;
    constexpr bool takes_sums = []<class... Operands>(TypeList<Operands...>) {
      return !(Narrows<Sum, std::remove_cvref_t<Operands>> || ...);
    }(typename ParametersFor<Combine, Sum, Sum>::type());
    constexpr bool fits = takes_sums && std::is_convertible_v<Item, Sum> && !Narrows<Item, Sum> &&
                          std::is_convertible_v<Combined, Sum> && !Narrows<Combined, Sum>;
    static_assert(
        fits,
        "isopool: the sum has the type of the initial value, and what the task and combine return must "
        "convert to that without narrowing, as must the sum to what combine takes; write 0.0 for a sum of "
        "doubles, and 0L for one of longs");
    if constexpr (is_fold && fits) {
      // A task that returns the new sum, as std::accumulate's does, would leave the identity as the result.
      using Returned = std::invoke_result_t<CalleeOf<TaskUse::map, F, Sum&, Params...>, Sum&, Params...>;
      constexpr bool adds_in_place = std::is_copy_constructible_v<Sum> &&
                                     binds_for_writing_first<F, Sum, Params...>() &&
                                     (std::is_reference_v<Returned> || !std::is_convertible_v<Returned, Sum>);
      static_assert(
          adds_in_place,
          "isopool: the task of fold must take the sum by non-const reference, add to it in place, and not "
          "return a sum. The sum must be copyable. To add up what a task returns, use reduce");
      return adds_in_place;
    } else {
      return fits;
    }
  }

  template <class F, class Sum, class... Params>
  static consteval bool binds_for_writing_first() {
    if constexpr (requires { typename Signature<F>::Parameters; }) {
      return []<class First, class... Rest>(TypeList<First, Rest...>) {
        return is_writable_reference<First>;
      }(typename Signature<F>::Parameters());
    } else {
      return binds_for_writing<F, 0, Sum&, Params...>();
    }
  }

  const std::shared_ptr<Backend>& backend_;
  const MapOptions& options_;
  const Deadline deadline_ = deadline_after(options_.timeout);
};

}  // namespace isopool::detail
