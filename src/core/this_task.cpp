#include "isopool/this_task.hpp"

#include "core/task_context.hpp"
#include "isopool/errors.hpp"

namespace isopool {
namespace {

constinit thread_local const detail::TaskContext* current_context = nullptr;

const detail::TaskContext& required_context() {
  if (current_context == nullptr) {
    throw InvalidStateError(
        "only a task or an initializer, on its own thread, can ask which worker it is on");
  }
  return *current_context;
}

}  // namespace

detail::TaskContext::TaskContext(int index, std::uint64_t serial) noexcept
    : worker_index(index), worker_serial(serial) {
  current_context = this;
}

detail::TaskContext::~TaskContext() { current_context = nullptr; }

bool this_task::stop_requested() noexcept {
  return current_context != nullptr && current_context->stop_requested();
}

int this_task::worker_index() { return required_context().worker_index; }

std::uint64_t this_task::worker_serial() { return required_context().worker_serial; }

}  // namespace isopool
