// The tasks that a loop's workers run. They are plain aggregates, and so cross member by member.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/carried_task.hpp"
#include "isopool/detail/future/store_result.hpp"
#include "isopool/detail/map/loop_inputs.hpp"

namespace isopool::detail {

/// Unlike a tuple it is trivially copyable if its values are, so that a small body travels with each call.
template <class... Values>
struct Pack {};
template <class First, class... Rest>
struct Pack<First, Rest...> {
  template <std::size_t I>
  [[nodiscard]] const auto& at() const noexcept {
    if constexpr (I == 0) {
      return first;
    } else {
      return rest.template at<I - 1>();
    }
  }

  First first;
  Pack<Rest...> rest;
};

inline Pack<> make_pack() noexcept { return {}; }
template <class First, class... Rest>
Pack<First, Rest...> make_pack(First first, Rest... rest) {
  return {std::move(first), detail::make_pack(std::move(rest)...)};
}

/// Turns what has travelled with an item into the arguments of the user's task.
template <class Params, class... Inputs>
struct LoopArguments;

template <class... Params, class... Inputs>
struct LoopArguments<TypeList<Params...>, Inputs...> {
  static constexpr bool has_index = (Inputs::needs_index || ...);
  using Sent = Concatenated<std::conditional_t<has_index, TypeList<std::size_t>, TypeList<>>,
                            typename Inputs::Sent...>;
  using Written = Concatenated<typename Inputs::Written...>;

  /// Calls `use` with the arguments. `sent` is a tuple of references.
  template <class Use, class Tuple>
  decltype(auto) apply(const Use& use, const Tuple& sent) const {
    return [&]<std::size_t... I>(std::index_sequence<I...>) -> decltype(auto) {
      return use(pass<Params>(argument<I, Inputs>(sent))...);
    }(std::index_sequence_for<Inputs...>());
  }

  /// Returns a tuple of what the task has made of the elements that are to go back.
  template <class Tuple>
  static auto written(const Tuple& sent) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple_cat(written_by<I, Inputs>(sent)...);
    }(std::index_sequence_for<Inputs...>());
  }

  template <std::size_t I, class Tuple>
  static decltype(auto) sent_for(const Tuple& sent) noexcept {
    constexpr std::array<std::size_t, sizeof...(Inputs)> counts{Inputs::Sent::size...};
    constexpr std::size_t position =
        std::accumulate(counts.begin(), counts.begin() + I, std::size_t{has_index});
    return static_cast<std::tuple_element_t<position, Tuple>>(std::get<position>(sent));
  }

  template <std::size_t I, class Input, class Tuple>
  decltype(auto) argument([[maybe_unused]] const Tuple& sent) const {
    if constexpr (Input::Sent::size != 0) {
      return Input::get(sent_for<I>(sent));
    } else if constexpr (Input::needs_index) {
      return Input::get(held.template at<I>(), std::get<0>(sent));
    } else {
      return Input::get(held.template at<I>());
    }
  }

  template <std::size_t I, class Input, class Tuple>
  static auto written_by([[maybe_unused]] const Tuple& sent) {
    if constexpr (Input::Written::size != 0) {
      return std::tuple<decltype(Input::written(sent_for<I>(sent)))>(Input::written(sent_for<I>(sent)));
    } else {
      return std::tuple();
    }
  }

  /// A span is made for the call, and the task may take it by reference.
  template <class Param, class Given>
  static std::conditional_t<is_writable_reference<Param>, Given&, Given&&> pass(Given&& given) noexcept {
    return static_cast<std::conditional_t<is_writable_reference<Param>, Given&, Given&&>>(given);
  }

  Pack<typename Inputs::Held...> held;
};

/// One value stands alone, so that a row of them is copied at once.
template <class Written>
struct ResultOfWriting {
  using type = void;
};
template <class Only>
struct ResultOfWriting<TypeList<Only>> {
  using type = Only;
};
template <class First, class Second, class... Rest>
struct ResultOfWriting<TypeList<First, Second, Rest...>> {
  using type = std::tuple<First, Second, Rest...>;
};

template <class Task, class Arguments>
struct ForEachBody {
  using IsopoolParameters = typename Arguments::Sent;
  using Result = typename ResultOfWriting<typename Arguments::Written>::type;

  [[nodiscard]] const TaskEntry& named_task() const noexcept { return task.entry(); }

  template <class... Sent>
  Result operator()(Sent&&... given) const {
    const auto sent = std::forward_as_tuple(std::forward<Sent>(given)...);
    arguments.apply([&]<class... Args>(
                        Args&&... args) { detail::call_as<void>(task.get(), std::forward<Args>(args)...); },
                    sent);
    if constexpr (Arguments::Written::size == 1) {
      return std::get<0>(Arguments::written(sent));
    } else if constexpr (Arguments::Written::size > 1) {
      return Arguments::written(sent);
    }
  }

  Task task;
  Arguments arguments;
};

template <class Sum, class Combine>
void combine_into(std::optional<Sum>& sum, const Combine& combine, std::type_identity_t<Sum>&& value) {
  // The result may refer to the sum, which is replaced only once it has been taken.
  OffStack<Sum> combined(
      [&] { return detail::call_as<Sum>(combine.get(), std::move(*sum), std::move(value)); });
  sum.emplace(std::move(*combined));
}

template <class Total, class Combine, class Task, class Arguments>
struct ReduceBody {
  using IsopoolParameters = typename Arguments::Sent;
  using Sum = Total;

  [[nodiscard]] const TaskEntry& named_task() const noexcept { return task.entry(); }

  template <class... Sent>
  Sum operator()(Sent&&... sent) const {
    return arguments.apply(
        [&]<class... Args>(Args&&... args) {
          return detail::call_as<Sum>(task.get(), std::forward<Args>(args)...);
        },
        std::forward_as_tuple(std::forward<Sent>(sent)...));
  }

  template <class... Sent>
  void add(std::optional<Sum>& sum, Sent&&... sent) const {
    OffStack<Sum> value([&] { return (*this)(std::forward<Sent>(sent)...); });
    // A compiler might otherwise fuse the task's last product with the addition, in one pool's loop only.
    if constexpr (std::is_floating_point_v<Sum>) asm("" : "+m"(*value));
    if (sum) [[likely]] {
      detail::combine_into(sum, combine, std::move(*value));
    } else {
      sum.emplace(std::move(*value));
    }
  }

  Combine combine;
  Task task;
  Arguments arguments;
};

template <class Total, class Task, class Arguments>
struct FoldBody {
  using IsopoolParameters = typename Arguments::Sent;
  using Sum = Total;

  [[nodiscard]] const TaskEntry& named_task() const noexcept { return task.entry(); }

  template <class... Sent>
  Sum operator()(Sent&&... sent) const {
    std::optional<Sum> sum;
    add(sum, std::forward<Sent>(sent)...);
    return std::move(*sum);
  }

  template <class... Sent>
  void add(std::optional<Sum>& sum, Sent&&... sent) const {
    if (!sum) [[unlikely]]
      sum.emplace(identity);
    arguments.apply(
        [&]<class... Args>(Args&&... args) {
          detail::call_as<void>(task.get(), *sum, std::forward<Args>(args)...);
        },
        std::forward_as_tuple(std::forward<Sent>(sent)...));
  }

  Sum identity;
  Task task;
  Arguments arguments;
};

/// Combines the sums of one or more groups, from the left.
template <class Sum, class Combine>
struct CombineBody {
  Sum operator()(std::vector<Sum> sums) const {
    OffStack<std::optional<Sum>> total;
    total->emplace(std::move(sums.front()));
    for (auto&& sum : sums | std::views::drop(1))
      detail::combine_into(*total, combine, *OffStack<Sum>([&]() -> Sum { return std::move(sum); }));
    return std::move(**total);
  }

  Combine combine;
};

}  // namespace isopool::detail
