#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>

#include "codec/code_id.hpp"
#include "isopool/detail/codec/task_ref.hpp"
#include "worker/parent_link.hpp"

namespace isopool::detail {

/// Finds the task that a call names.
class TaskResolver {
 public:
  TaskResolver(ParentLink& link, std::function<void()> after_library_load) noexcept
      : link_(link), after_library_load_(std::move(after_library_load)) {}

  /// Throws as `load_task` does.
  [[nodiscard]] const TaskEntry& resolve(TaskRef task) {
    return task.is_address() ? *reinterpret_cast<const TaskEntry*>(task.address()) : look_up(task.serial());
  }

 private:
  [[nodiscard]] const TaskEntry& look_up(std::uint64_t serial);

  ParentLink& link_;
  std::function<void()> after_library_load_;
  std::unordered_map<std::uint64_t, const TaskEntry*> by_serial_;
};

}  // namespace isopool::detail
