#include "isopool/this_task.hpp"

#include <utility>

#include "future/running_host_call.hpp"
#include "isopool/detail/schedule/host_handle.hpp"
#include "isopool/errors.hpp"
#include "schedule/task_context.hpp"

namespace isopool {
namespace {

constinit thread_local detail::TaskContext* current_context = nullptr;

}  // namespace

detail::TaskContext& detail::TaskContext::current() {
  if (current_context == nullptr) {
    throw InvalidStateError(
        "only a task or an initializer, on its own thread, can ask which worker it is on");
  }
  return *current_context;
}

detail::TaskContext* detail::TaskContext::find() noexcept { return current_context; }

void detail::TaskContext::call_host(HostCallable& /*function*/,
                                    std::unique_ptr<LocalInvocation> /*invocation*/, bool /*is_post*/,
                                    std::size_t /*bytes*/) {
  throw InvalidStateError(
      "this HostFunction was made in a worker process, so it cannot reach the program; make it there, and "
      "pass it to the task as an argument");
}

void detail::throw_host_call_outside_task() {
  throw InvalidStateError(
      "only a running task can call a HostFunction, and on a thread pool only from its own thread. An "
      "initializer, an actor's destructor and another host function are no tasks");
}

detail::TaskContext::TaskContext(int index, std::uint64_t serial) noexcept
    : worker_index(index), worker_serial(serial), outer_(std::exchange(current_context, this)) {}

detail::TaskContext::~TaskContext() { current_context = outer_; }

void detail::TaskContext::run_as_actor(const std::function<void()>& serve) {
  std::exchange(actor_factory, nullptr)->with_object([&](void* object) {
    actor = object;
    serve();
    actor = nullptr;
  });
}

bool this_task::stop_requested() noexcept {
  return current_context != nullptr && current_context->stop_requested();
}

std::uint64_t this_task::tag() noexcept {
  if (current_context != nullptr) return current_context->tag();
  return detail::RunningHostCall::current != nullptr
             ? terms_of(*detail::RunningHostCall::current->caller.job).tag
             : 0;
}

void* detail::current_actor() noexcept {
  return current_context != nullptr ? current_context->actor : nullptr;
}

void detail::set_actor_factory(std::unique_ptr<ActorFactory> factory) {
  TaskContext::current().actor_factory = std::move(factory);
}

std::shared_ptr<detail::EmitTarget> detail::open_emit_target(SaveValue save) {
  return TaskContext::current().open_emitter(save);
}

void detail::throw_emitter_sent() {
  throw SerializationError("an Emitter cannot leave its task; return the values, and emit them there");
}

int this_task::worker_index() {
  const int index = detail::TaskContext::current().worker_index;
  if (index < 0) {
    throw InvalidStateError(
        "this worker has no index, since it is an actor's, or a spare one that the pool added while all "
        "others waited; use worker_serial(), or give the pool more workers than it has streams");
  }
  return index;
}

std::uint64_t this_task::worker_serial() { return detail::TaskContext::current().worker_serial; }

}  // namespace isopool
