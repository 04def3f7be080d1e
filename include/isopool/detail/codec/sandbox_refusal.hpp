// The calls that a sandboxed pool refuses. Their types decide that, but only the pool knows if it has a
// sandbox.
#pragma once

#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/traits.hpp"

namespace isopool::detail {

struct SandboxRefusal {
  Hazard hazard = Hazard::none;
  const std::type_info* type = nullptr;  // the one at fault
};

/// Throws std::invalid_argument, with the cure.
[[noreturn]] void refuse_in_sandbox(SandboxRefusal refusal);

template <class... Refusals>
consteval SandboxRefusal first_refusal(Refusals... refusals) {
  for (const SandboxRefusal one : {SandboxRefusal(), refusals...}) {
    if (one.hazard != Hazard::none) return one;
  }
  return {};
}

template <class T>
consteval SandboxRefusal own_refusal() {
  if constexpr (own_traits<T>.hazard == Hazard::none) {
    return {};
  } else {
    return {own_traits<T>.hazard, &typeid(T)};
  }
}

/// For values that come from a worker.
template <class... Types>
consteval SandboxRefusal refusal_to_return(TypeList<Types...> /*types*/) {
  if constexpr (traits_of<Types...>.hazard == Hazard::none) {
    return {};
  } else {
    return []<class... Held>(TypeList<Held...>) consteval {
      return detail::first_refusal(detail::own_refusal<Held>()...);
    }(TypesWithin<Types...>());
  }
}

/// For a value that goes to a worker, and lies within those others.
template <class T, class... Outer>
consteval SandboxRefusal refusal_to_send() {
  if constexpr (OneOf<T, Outer...> || !(traits_of<T>.has_writable_array || traits_of<T>.has_way_back)) {
    return {};
  } else if constexpr (own_traits<T>.has_way_back) {
    return detail::refusal_to_return(typename Codec<T>::Returned());
  } else if constexpr (own_traits<T>.has_writable_array) {
    return {Hazard::writable_array, &typeid(T)};
  } else {
    return []<class... Parts>(TypeList<Parts...>) consteval {
      return detail::first_refusal(detail::refusal_to_send<std::remove_const_t<Parts>, T, Outer...>()...);
    }(typename PartsOf<T>::type());
  }
}

/// Throws if the pool has a sandbox, and that refuses the call.
template <class Call>
void check_sandbox([[maybe_unused]] const auto& backend) {
  constexpr SandboxRefusal refusal = Call::sandbox_refusal();
  if constexpr (refusal.hazard != Hazard::none) {
    if (backend.is_sandboxed()) refuse_in_sandbox(refusal);
  }
}

}  // namespace isopool::detail
