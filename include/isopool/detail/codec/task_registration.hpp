// What ISOPOOL_TASK registers: the entry through which a worker calls one function.
#pragma once

#include <atomic>
#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/registration.hpp"
#include "isopool/detail/codec/task_entry.hpp"

#define ISOPOOL_DETAIL_TASK(id, name, ...)                                                 \
  static constexpr ::isopool::detail::TaskEntry ISOPOOL_DETAIL_JOIN(id, _entry){           \
      &::isopool::detail::serve_function<(__VA_ARGS__)>, name, nullptr,                    \
      &::isopool::detail::address_of_function<(__VA_ARGS__)>};                             \
  ISOPOOL_DETAIL_EARLY static const ::isopool::detail::TaskRegistration id(+(__VA_ARGS__), \
                                                                           ISOPOOL_DETAIL_JOIN(id, _entry))

namespace isopool::detail {

template <auto Function, class R, class... Params>
void serve_function_with([[maybe_unused]] ItemStream& items) {
  if constexpr ((Writable<Params> || ...)) {
    // Only `run`, `for_each` and `fold` take such a function, and they call it by its address.
  } else if constexpr (signature_can_cross<std::remove_cvref_t<R>, Params...>()) {
    auto task = [](Passed<Params>... arguments) -> R {
      return Function(std::forward<Passed<Params>>(arguments)...);
    };
    serve_stateless<Params...>(task, items);
  }
}

/// As a first parameter, only an actor's own object could be given for it.
template <class Param>
concept OnlyForActor = std::is_lvalue_reference_v<Param> && std::is_class_v<std::remove_cvref_t<Param>> &&
                       !is_view<std::remove_cvref_t<Param>> &&
                       (is_writable_reference<Param> || !traits_of<Kept<Param>>.can_cross());

template <auto Function, class R, class... Params>
void serve_function_as(R (* /*signature*/)(Params...), ItemStream& items) {
  serve_function_with<Function, R, Params...>(items);
}

template <auto Function, class R, OnlyForActor First, class... Rest>
void serve_function_as(R (* /*signature*/)(First, Rest...), ItemStream& items) {
  serve_function_with<Function, R, ActorSelf<std::remove_cvref_t<First>>, Rest...>(items);
}

template <auto Function>
void serve_function(ItemStream& items) {
  serve_function_as<Function>(Function, items);
}

template <auto Function>
AnyFunction address_of_function() noexcept {
  return erase_signature(Function);
}

/// Keeps a function in the registry for as long as the library that holds it is loaded.
class TaskRegistration {
 public:
  template <class Pointer>
  TaskRegistration(Pointer function, const TaskEntry& entry) noexcept
      : TaskRegistration(erase_signature(function), typeid(typename Signature<Pointer>::Pointer), entry) {}
  TaskRegistration(const TaskRegistration&) = delete;
  TaskRegistration& operator=(const TaskRegistration&) = delete;
  ~TaskRegistration() { entry_->store(nullptr, std::memory_order_relaxed); }

 private:
  TaskRegistration(AnyFunction function, const std::type_info& signature, const TaskEntry& entry) noexcept;

  std::atomic<const TaskEntry*>* entry_;
};

}  // namespace isopool::detail
