// The tasks that construct an actor and call its members.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/after.hpp"
#include "isopool/broadcast.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/detail/future/store_result.hpp"

namespace isopool::detail {

/// A constructor may keep a reference to its argument, or a view of it, so that lasts as long as the object.
template <class Arg, class Plain = std::remove_cvref_t<Arg>>
struct ConstructorArgument {
  explicit ConstructorArgument(Arg&& argument) : kept(detail::keep_as<Plain>(std::forward<Arg>(argument))) {}
  decltype(auto) pass() { return Keeping<Plain>::pass(kept); }

  typename Keeping<Plain>::Kept kept;
};
/// A broadcast's value, which is kept where it is, unless it is so small that it came with the call.
template <class Plain>
struct ConstructorArgument<const Plain&, Plain> {
  explicit ConstructorArgument(const Plain& argument) : kept(argument) {}
  [[nodiscard]] const Plain& pass() const { return kept; }

  std::conditional_t<std::is_trivially_copyable_v<Plain> && sizeof(Plain) <= 64, Plain, const Plain&> kept;
};

template <class T, class... Args>
class FactoryOf final : public ActorFactory {
 public:
  explicit FactoryOf(std::shared_ptr<const void> broadcasts, Args&&... args)
      : broadcasts_(std::move(broadcasts)), arguments_(std::forward<Args>(args)...) {}

  void with_object(const std::function<void(void*)>& serve) override {
    std::apply([&](auto&... argument) { detail::pass_new<T>(serve, argument.pass()...); }, arguments_);
  }

 private:
  std::shared_ptr<const void> broadcasts_;
  std::tuple<ConstructorArgument<Args>...> arguments_;
};

template <class T, class... Args>
void construct_actor(std::shared_ptr<const void> broadcasts, Args&&... args) {
  set_actor_factory(
      std::make_unique<FactoryOf<T, Args...>>(std::move(broadcasts), std::forward<Args>(args)...));
}

/// A worker process holds on to the broadcasts that it has loaded for this.
template <class T>
struct Construct {
  template <class... Args>
    requires std::constructible_from<T, Args...>
  void operator()(Args&&... args) const {
    detail::construct_actor<T>(nullptr, std::forward<Args>(args)...);
  }
};

template <class T>
struct ConstructHere {
  template <class... Args>
    requires std::constructible_from<T, Args...>
  void operator()(Args&&... args) const {
    detail::construct_actor<T>(broadcasts, std::forward<Args>(args)...);
  }

  std::shared_ptr<const void> broadcasts;
};

template <class Arg>
inline constexpr bool holds_broadcast = is_broadcast<Arg>;
template <class T>
inline constexpr bool holds_broadcast<After<T>> = is_broadcast<T>;

template <class Arg>
auto if_broadcast([[maybe_unused]] const Arg& argument) {
  if constexpr (holds_broadcast<Arg>) {
    return argument;
  } else {
    return nullptr;
  }
}

/// The task that constructs a T from those arguments.
template <class T, bool IsEncoded, class... Args>
auto constructor_for([[maybe_unused]] const Args&... args) {
  if constexpr (IsEncoded) {
    return Construct<T>();
  } else {
    using Handles = std::tuple<decltype(detail::if_broadcast(args))...>;
    return ConstructHere<T>{std::make_shared<Handles>(detail::if_broadcast(args)...)};
  }
}

template <auto Member, class Self, class... Params>
struct MemberCallOn {
  decltype(auto) operator()(Self& self, Params... arguments) const {
    return (self.*Member)(std::forward<Params>(arguments)...);
  }
};

template <auto Member, class R, class Class, class... Params, bool NoExcept>
auto member_call_for(R (Class::*)(Params...) noexcept(NoExcept)) -> MemberCallOn<Member, Class, Params...>;
template <auto Member, class R, class Class, class... Params, bool NoExcept>
auto member_call_for(R (Class::*)(Params...) const noexcept(NoExcept))
    -> MemberCallOn<Member, Class, Params...>;
template <auto Member, class R, class Class, class... Params, bool NoExcept>
auto member_call_for(R (Class::*)(Params...) & noexcept(NoExcept)) -> MemberCallOn<Member, Class, Params...>;
template <auto Member, class R, class Class, class... Params, bool NoExcept>
auto member_call_for(R (Class::*)(Params...) const& noexcept(NoExcept))
    -> MemberCallOn<Member, Class, Params...>;

/// Outside this, g++ before 14 would give the call external linkage even for a class in an unnamed namespace.
template <class Pointer>
struct ForMemberType {
  /// Reports know it by the member's name.
  template <Pointer Member>
  struct MemberCall : decltype(detail::member_call_for<Member>(Member)) {};
};
template <auto Member>
using MemberCall = typename ForMemberType<decltype(Member)>::template MemberCall<Member>;

template <class Parameters>
inline constexpr bool starts_with_reference = true;
template <class First, class... Rest>
inline constexpr bool starts_with_reference<TypeList<First, Rest...>> = std::is_lvalue_reference_v<First>;

/// A task that took the object by value would change a copy. A registered function's code is given the
/// object's address, with no conversion.
template <class F, class T>
inline constexpr bool takes_actor = [] {
  if constexpr (requires { typename Signature<F>::Parameters; }) {
    return !std::is_pointer_v<F> && starts_with_reference<typename Signature<F>::Parameters>;
  } else {
    return true;
  }
}();
template <class R, class First, class... Rest, bool NoExcept, class T>
inline constexpr bool takes_actor<R (*)(First&, Rest...) noexcept(NoExcept), T> =
    std::same_as<std::remove_const_t<First>, T>;

}  // namespace isopool::detail
