#pragma once

#include <string>
#include <type_traits>
#include <typeinfo>

#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/future/backend.hpp"

namespace isopool::detail {

/// Enough to find a task's name, which is slow, if somebody wants it.
struct TaskName {
  template <class F>
  [[nodiscard]] static TaskName of([[maybe_unused]] const F& task) noexcept {
    using Plain = std::decay_t<F>;
    if constexpr (RunTask<Plain>) {
      return of(task.task.get());
    } else if constexpr (requires { typename Signature<Plain>::Pointer; }) {
      return {erase_signature<Plain>(task), &typeid(typename Signature<Plain>::Pointer)};
    } else {
      return {nullptr, &typeid(Plain)};
    }
  }

  [[nodiscard]] std::string text() const;
  friend bool operator==(const TaskName&, const TaskName&) = default;

  AnyFunction function = nullptr;  // null for a function object
  const std::type_info* type = nullptr;
};

/// The job must have its back end and its size. Throws std::invalid_argument for bad options.
void apply_options(Job& job, const TaskOptions& options, TaskName name);

}  // namespace isopool::detail
