#include "process/server_code.hpp"

#include <algorithm>

#include "codec/code_id.hpp"

namespace isopool::detail {

[[gnu::noinline]] TaskRef ServerCode::reference_in_library(const TaskEntry& task) const {
  const auto address = reinterpret_cast<std::uintptr_t>(&task);
  const TaskIdentity& identity = TaskIdentity::of(task);
  if (is_spawned()) {
    identity.note_library();
    return TaskRef::by_serial(identity.serial);
  }
  if (identity.unloads <= at_fork_.unloads) {
    return at_fork_.find(&task) != nullptr ? TaskRef::at_address(address) : TaskRef();
  }
  // Something has been unloaded since the fork, so the address may mean other code there. Where there is no
  // build ID, only the worker can tell whether it has this build.
  const auto may_be_same = [&](const os::Module& module) {
    return module.name == identity.code.module &&
           (module.build_id == 0 || module.build_id == identity.code.fingerprint);
  };
  if (std::ranges::none_of(at_fork_.modules, may_be_same)) return {};
  return TaskRef::by_serial(identity.serial);
}

}  // namespace isopool::detail
