#pragma once

#include <cstdint>
#include <unordered_map>

#include "codec/code_id.hpp"
#include "isopool/detail/codec/task_ref.hpp"
#include "worker/parent_link.hpp"

namespace isopool::detail {

/// Finds the task that a call names.
class TaskResolver {
 public:
  explicit TaskResolver(ParentLink& link) noexcept : link_(link) {}

  /// Throws as `load_task` does.
  [[nodiscard]] const TaskEntry& resolve(TaskRef task) {
    return task.is_address() ? *reinterpret_cast<const TaskEntry*>(task.address()) : look_up(task.serial());
  }

 private:
  [[nodiscard]] const TaskEntry& look_up(std::uint64_t serial);

  ParentLink& link_;
  std::unordered_map<std::uint64_t, const TaskEntry*> by_serial_;
};

}  // namespace isopool::detail
