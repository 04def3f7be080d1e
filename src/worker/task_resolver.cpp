#include "worker/task_resolver.hpp"

#include "os/error.hpp"
#include "worker/load_timer.hpp"

namespace isopool::detail {

[[gnu::noinline]] const TaskEntry& TaskResolver::look_up(std::uint64_t serial) {
  const TaskEntry*& entry = by_serial_[serial];
  if (entry != nullptr) return *entry;
  const LoadTimer timer(link_);
  const Answer answer = link_.ask({Request::Kind::identify_task, {.offset = serial}});
  if (answer.error != 0) throw os::system_error("look up the task's library", answer.error);
  Reader id(link_.mailbox.task_id());
  entry = &load_task(id);
  return *entry;
}

}  // namespace isopool::detail
