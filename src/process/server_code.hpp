#pragma once

#include <optional>
#include <utility>

#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/codec/task_ref.hpp"
#include "os/modules.hpp"

namespace isopool::detail {

/// Which code the workers of one fork server have. It never changes, so any thread may ask.
class ServerCode {
 public:
  /// Describes a forked server.
  explicit ServerCode(os::ModuleList at_fork) noexcept : at_fork_(std::move(at_fork)) {}
  /// Describes a spawned one, which has the executable at that address and loads libraries as tasks need
  /// them.
  explicit ServerCode(std::uintptr_t executable_begin) noexcept : executable_begin_(executable_begin) {}

  [[nodiscard]] bool is_spawned() const noexcept { return at_fork_.modules.empty(); }

  /// How to name a task to the workers. Nothing if they are known to lack it. The first call for a task in a
  /// library walks the loader's list.
  [[nodiscard]] TaskRef reference_to(const TaskEntry& task) const {
    if (!executable_.contains(&task)) return reference_in_library(task);
    return TaskRef::at_address(reinterpret_cast<std::uintptr_t>(&task) - executable_.begin +
                               executable_begin_);
  }

 private:
  [[nodiscard]] TaskRef reference_in_library(const TaskEntry& task) const;

  const os::Module& executable_ = os::executable_module();
  os::ModuleList at_fork_;
  std::uintptr_t executable_begin_ = executable_.begin;
};

}  // namespace isopool::detail
