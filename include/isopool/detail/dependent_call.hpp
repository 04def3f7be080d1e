// A call with `after` arguments. It keeps the task and the other arguments until those are there.
#pragma once

#include <exception>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/after.hpp"
#include "isopool/broadcast.hpp"
#include "isopool/detail/codec/save_argument.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/schedule/dependent.hpp"

namespace isopool::detail {

template <class... Args>
concept HasAfter = (is_after<std::remove_cvref_t<Args>> || ...);

template <class Arg>
void list_input([[maybe_unused]] std::vector<FutureCore*>& inputs, [[maybe_unused]] const Arg& argument) {
  if constexpr (is_after<Arg>) inputs.push_back(&FutureAccess::state(argument.future));
}

/// A reference to the argument, or nothing if the task does not get it.
template <class Arg>
auto unless_void([[maybe_unused]] Arg&& argument) {
  if constexpr (std::is_same_v<std::remove_cvref_t<Arg>, After<void>>) {
    return std::tuple<>();
  } else {
    return std::forward_as_tuple(std::forward<Arg>(argument));
  }
}

/// What an argument stands for.
template <class Calls, class Arg, class Plain = std::remove_cvref_t<Arg>>
struct Awaited {
  using type = Arg;
};
template <class Calls, class Arg, class T>
struct Awaited<Calls, Arg, After<T>> {
  using type = std::conditional_t<Calls::encodes && Copyable<T>, const T&, T>;
};

/// An argument, from the submission until the call is bound. It is converted and copied at once, as any is.
template <class Calls, class Param, class Arg, class Plain = std::remove_cvref_t<Arg>>
struct HeldArgument {
  using Type = typename Calls::template HeldAs<Param, Arg>;
  using Kept = typename Keeping<Type>::Kept;
  static constexpr bool can_hold = std::is_constructible_v<Type, Arg>;

  static decltype(auto) hold(Arg&& argument) { return detail::keep_as<Type>(std::forward<Arg>(argument)); }
  static decltype(auto) pass(Kept& kept) { return Keeping<Type>::pass(kept); }
};
template <class Calls, class Param, class Arg, class T>
struct HeldArgument<Calls, Param, Arg, Broadcast<T>> {
  using Kept = Broadcast<T>;
  static constexpr bool can_hold = true;

  static Kept hold(Arg&& argument) { return std::forward<Arg>(argument); }
  static const Kept& pass(Kept& kept) { return kept; }
};
template <class Calls, class Param, class Arg, class T>
struct HeldArgument<Calls, Param, Arg, ActorSelf<T>> {
  using Kept = ActorSelf<T>;
  static constexpr bool can_hold = true;

  static Kept hold(Arg&& argument) { return argument; }
  static Kept pass(Kept& kept) { return kept; }
};
/// A value that cannot be copied is taken.
template <class Calls, class Param, class Arg, class T>
struct HeldArgument<Calls, Param, Arg, After<T>> {
  struct Kept {
    Future<T> future;
    std::optional<OffStack<T>> value{};
  };
  static constexpr bool can_hold = true;

  static Kept hold(Arg&& argument) { return {std::forward<Arg>(argument).future}; }
  static T&& pass(Kept& kept) {
    return std::move(*kept.value.emplace([&] { return std::move(kept.future).result(); }));
  }
};

/// Whether copying the value costs little, and moving it leaves it as it was.
template <class T>
concept CheapInput = (std::is_trivially_copyable_v<T> && !Large<T>) || is_broadcast<T>;

template <class T>
const void* find_value(FutureCore& future) noexcept {
  return std::addressof(detail::value_in<T>(future));
}

template <class Calls, class Param, class Arg, Copyable T>
  requires Calls::encodes
struct HeldArgument<Calls, Param, Arg, After<T>> {
  using Kept = Borrower;
  static constexpr bool can_hold = true;
  static constexpr bool can_share = !CheapInput<T> && !TravelsInline<detail::Kept<Param>>;

  static Kept hold(Arg&& argument) {
    FutureCore& future = FutureAccess::state(argument.future);
    if constexpr (can_share) {
      static constexpr ValueUse use{.find = &find_value<T>,
                                    .form = &typeid(FormFor<Param, T>),
                                    .save = &save_argument_as<std::remove_cvref_t<Param>, T>};
      return {future, &use};
    } else {
      return {future, nullptr};
    }
  }
  static auto pass(Kept& kept) -> std::conditional_t<can_share, BorrowedInput<T>, const T&> {
    const T& value = detail::value_in<T>(kept.future());
    if constexpr (can_share) {
      return {std::addressof(value), kept.begin_saving(), &kept};
    } else {
      if (!CheapInput<T> && kept.future().is_taken()) throw_taken();
      return value;
    }
  }
};

template <class Calls, class Param, class Arg, Copyable T>
  requires(!Calls::encodes)
struct HeldArgument<Calls, Param, Arg, After<T>> {
  /// Any other is copied or converted as soon as it is there.
  static constexpr bool can_wait =
      !CheapInput<T> &&
      (std::is_same_v<std::remove_cvref_t<Param>, T> ||
       (Keeping<std::remove_cvref_t<Param>>::is_view && std::is_convertible_v<const T&, Param>));
  using Kept = BorrowedValue<T, can_wait && only_reads<Param>>;
  static constexpr bool can_hold = true;

  static Kept hold(Arg&& argument) {
    static constexpr ValueUse use{.find = &find_value<T>,
                                  .copy = [](const void* value) -> std::shared_ptr<void> {
                                    return std::make_shared<T>(*static_cast<const T*>(value));
                                  }};
    return {{FutureAccess::state(argument.future), CheapInput<T> ? nullptr : &use}};
  }
  static auto pass(Kept& kept) -> std::conditional_t<can_wait, Kept&&, T&&> {
    static_cast<void>(kept.borrower.future());  // so that it fails before it runs
    if constexpr (can_wait) {
      return std::move(kept);
    } else {
      return kept.get();
    }
  }
};

template <class Calls, class F, class Params, class... Args>
class DependentCall;

template <class Calls, class F, class... Params, class... Args>
class DependentCall<Calls, F, TypeList<Params...>, Args...> {
  template <class Param, class Arg>
  using Held = HeldArgument<Calls, Param, Arg>;
  template <class Param, class Arg>
  using Given = decltype(Held<Param, Arg>::pass(std::declval<typename Held<Param, Arg>::Kept&>()));
  using AsWritten = typename Calls::template Call<F, typename Awaited<Calls, Args>::type...>;

 public:
  using Result = typename AsWritten::Result;
  /// Its arguments too are saved only later.
  static constexpr bool loads_from_archive = AsWritten::uses_archive;

  static consteval bool can_cross() { return AsWritten::can_cross(); }
  static consteval auto sandbox_refusal() { return AsWritten::sandbox_refusal(); }

  static consteval bool is_valid() {
    if constexpr (!AsWritten::is_valid()) {
      return false;
    } else {
      constexpr bool can_hold = (Held<Params, Args>::can_hold && ...);
      static_assert(
          can_hold,
          "isopool: an argument beside after() is kept until the task can start, and this one cannot "
          "be copied; pass it with std::move");
      return can_hold;
    }
  }

  class Single final : public Calls::template Call<F, Given<Params, Args>...>::Single, public Dependent {
    using Base = typename Calls::template Call<F, Given<Params, Args>...>::Single;

   public:
    explicit Single(const F& callable) : Base(callable) {}

    template <class Task>
    void hold(Task&& callable, Args&&... args) {
      waiting_.emplace(std::forward<Task>(callable), std::forward<Args>(args)...);
    }

    void release() noexcept override {
      this->release_inputs();
      waiting_.reset();
      Base::release();
    }
    bool try_release() noexcept override { return !waiting_ && !this->keeps_inputs() && Base::try_release(); }
    Origin* origin() noexcept override { return &this->origin_of_future(); }

   private:
    struct Waiting {
      template <class Task>
      explicit Waiting(Task&& callable, Args&&... args)  // NOLINT(*-forwarding-reference-overload)
          : body(std::forward<Task>(callable)),
            arguments(Held<Params, Args>::hold(std::forward<Args>(args))...) {}
      F body;
      std::tuple<typename Held<Params, Args>::Kept...> arguments;
    };

    std::exception_ptr bind_arguments() override {
      std::exception_ptr failure = std::apply(
          [this](auto&... kept) {
            return this->bind(std::move(waiting_->body), Held<Params, Args>::pass(kept)...);
          },
          waiting_->arguments);
      std::apply([this](auto&... kept) { (this->finish_with(kept), ...); }, waiting_->arguments);
      waiting_.reset();
      return failure;
    }

    std::optional<Waiting> waiting_;
  };
};

template <class Calls, class F, class... Args>
using DependentCallFor =
    DependentCall<Calls, F, typename ParametersFor<F, typename Awaited<Calls, Args>::type...>::type, Args...>;

}  // namespace isopool::detail
