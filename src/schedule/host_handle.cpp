#include "isopool/detail/schedule/host_handle.hpp"

#include <utility>

#include "codec/type_identity.hpp"
#include "future/running_host_call.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"
#include "schedule/host_callable.hpp"
#include "schedule/task_context.hpp"

namespace isopool::detail {

HostHandle::HostHandle(std::shared_ptr<void> body, const std::type_info& signature)
    : epoch_(os::process_epoch()), is_local_(true) {
  auto callable = std::make_shared<HostCallable>(std::move(body), signature);
  HostExtent::list(callable);
  function_ = std::move(callable);
}

bool HostHandle::is_local() const {
  if (!function_)
    throw InvalidStateError("this HostFunction is not valid: it was default-constructed or moved from");
  if (epoch_ != os::process_epoch()) {
    throw InvalidStateError(
        "this process has only inherited this HostFunction, so it cannot reach the program's callable; pass "
        "it to the task as an argument");
  }
  return is_local_;
}

void HostHandle::call_here(std::unique_ptr<LocalInvocation> invocation, bool is_post,
                           std::size_t bytes) const {
  auto& callable = static_cast<HostCallable&>(*function_);
  if (RunningHostCall::current != nullptr && RunningHostCall::current->function == callable.name()) {
    throw Deadlock(
        "a host function has called itself, but its calls run one at a time; call its callable directly");
  }
  TaskContext* const task = TaskContext::find();
  if (task == nullptr) throw_host_call_outside_task();
  task->call_host(callable, std::move(invocation), is_post, bytes);
}

void HostHandle::save(Writer& writer, ServeHostCall serve) const {
  writer.write(valid());
  if (!valid()) return;
  if (const bool goes_to_parent = writer.descriptor_sender != nullptr; is_local() == goes_to_parent) {
    throw SerializationError(
        goes_to_parent
            ? "a HostFunction that a worker has made cannot leave it for the program; make it there"
            : "a HostFunction that a task was given cannot go on to another pool's worker processes");
  }
  if (is_local_) static_cast<HostCallable&>(*function_).serve = serve;
  writer.write_array(function_, false);
}

void HostHandle::load(Reader& reader, const std::type_info& signature) {
  function_.reset();
  if (!reader.read<bool>()) return;
  const std::shared_ptr<Extent>& named = reader.read_array();
  const auto* const callable = dynamic_cast<const HostCallable*>(named.get());
  if (named->use != Use::host_function ||
      (callable != nullptr && !is_same_type(callable->signature, signature)))
    throw SerializationError("something else was deserialized as a HostFunction");
  function_ = named;
  epoch_ = os::process_epoch();
  is_local_ = callable != nullptr;
}

}  // namespace isopool::detail
