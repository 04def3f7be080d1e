// A task of the user's as a member of one of the library's, with which it crosses.
#pragma once

#include <functional>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail {

void save_registered(Writer& writer, const TaskEntry& task);
/// Throws UnregisteredTask if this process has another build of it.
[[nodiscard]] const TaskEntry& load_registered(Reader& reader);

/// Gives messages the name of a function object. No worker serves it.
template <class F>
inline constexpr TaskEntry name_entry{nullptr, nullptr, &typeid(F)};

/// One that crosses as its own value, or does not have to.
template <class F>
struct TaskObject {
  template <class Given>
  [[nodiscard]] static TaskObject of(Given&& given) {
    return {std::forward<Given>(given)};
  }
  [[nodiscard]] const F& get() const noexcept { return object; }
  [[nodiscard]] F& get() noexcept { return object; }
  [[nodiscard]] const TaskEntry& entry() const noexcept { return name_entry<F>; }

  F object;
};

template <class F>
struct StatelessTaskObject {
  [[nodiscard]] static StatelessTaskObject of(const F& /*given*/) noexcept { return {}; }
  [[nodiscard]] F get() const { return F{}; }
  [[nodiscard]] const TaskEntry& entry() const noexcept { return name_entry<F>; }
};

template <class Pointer>
class RegisteredFunction {
 public:
  /// Throws UnregisteredTask.
  [[nodiscard]] static RegisteredFunction of(Pointer function) {
    RegisteredFunction registered;
    registered.set(detail::registered_entry(function));
    return registered;
  }
  [[nodiscard]] Pointer get() const noexcept { return function_; }
  [[nodiscard]] const TaskEntry& entry() const noexcept { return *entry_; }

  void set(const TaskEntry& entry) noexcept {
    entry_ = &entry;
    function_ = reinterpret_cast<Pointer>(entry.function());
  }

 private:
  const TaskEntry* entry_ = nullptr;
  Pointer function_ = nullptr;
};

template <class Pointer>
struct Codec<RegisteredFunction<Pointer>> {
  static constexpr Traits traits{.may_run_user_code = true,  // it may load a library
                                 .hazard = Hazard::handle};

  static void save(Writer& writer, const RegisteredFunction<Pointer>& function) {
    save_registered(writer, function.entry());
  }
  static void load(Reader& reader, RegisteredFunction<Pointer>& function) {
    function.set(load_registered(reader));
  }
};

template <bool Crosses, class F>
using CarriedTask = std::conditional_t<
    Crosses && std::is_pointer_v<F>, RegisteredFunction<F>,
    std::conditional_t<Crosses && StatelessTask<F>, StatelessTaskObject<F>, TaskObject<F>>>;

/// Calls a task as a map does: itself if it has a const call, and otherwise a copy. The result becomes an R
/// while all that it may refer to is alive.
template <class R, class F, class... Args>
R call_as(const F& task, Args&&... args) {
  using Callee = CalleeOf<TaskUse::map, F, Args...>;
  if constexpr (SharedCallee<Callee>) {
    return static_cast<R>(std::invoke(task, std::forward<Args>(args)...));
  } else {
    static_assert(
        std::is_copy_constructible_v<F>,
        "isopool: a loop calls its task many times, so the task must be copyable or have a const operator()");
    OffStack<F> own([&] { return task; });
    return static_cast<R>(std::invoke(static_cast<Callee>(*own), std::forward<Args>(args)...));
  }
}

template <class F, class... Args>
concept Callable = std::is_invocable_v<CalleeOf<TaskUse::map, F, Args...>, Args...>;
template <class F, class... Args>
using ResultOfCall = std::remove_cvref_t<std::invoke_result_t<CalleeOf<TaskUse::map, F, Args...>, Args...>>;

}  // namespace isopool::detail
