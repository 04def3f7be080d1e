#include "isopool/detail/future/backend.hpp"

#include "isopool/detail/basic_executor.hpp"
#include "isopool/detail/future/exit_delay.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"
#include "os/fresh_run.hpp"

namespace isopool::detail {
namespace {

constexpr std::uint32_t epoch_of_no_process = UINT32_MAX;

}  // namespace

Backend::Backend(int max_workers, const PoolOptions& options)
    : max_workers_(max_workers),
      bounded_(options.max_pending.has_value()),
      wants_reports_(options.on_task_done != nullptr),
      epoch_(os::is_initializing_again() ? epoch_of_no_process : os::process_epoch()),
      result_limit_(options.sandbox ? options.sandbox->result_limit : 0) {}

Backend::~Backend() = default;

std::shared_ptr<Backend> Backend::share() const noexcept { return self_.lock(); }

void Backend::set_owner(const std::shared_ptr<void>& pool) noexcept {
  self_ = std::shared_ptr<Backend>(pool, this);
}

bool Backend::is_inherited() const noexcept { return epoch_ != os::process_epoch(); }

void Backend::check_process() const {
  if (is_inherited()) throw_inherited();
}

[[gnu::noinline]] void Backend::throw_inherited() const {
  if (epoch_ == epoch_of_no_process) {
    throw InvalidStateError(
        "this pool starts nothing, because a static initializer made it in the fresh run of the program that "
        "StartMethod::spawn begins; use it only from main on, and in a task make a pool of its own");
  }
  throw InvalidStateError(
      "this pool belongs to the parent process, and a forked copy of it cannot work; make the pool after "
      "daemon() or fork(), and in a task make one of its own");
}

ExecutorBase::ExecutorBase(std::shared_ptr<Backend> backend) noexcept
    : backend_(std::move(backend)),
      is_static_(ExitDelay::watch_if_static(this)),
      exceptions_at_start_(std::uncaught_exceptions()) {}

void ExecutorBase::shutdown(const ShutdownOptions& options) {
  const std::shared_ptr<Backend> pool = backend_;  // a callback may destroy this executor meanwhile
  pool->shutdown(options);
}

void ExecutorBase::replace_backend(std::shared_ptr<Backend> backend) noexcept {
  backend_ = std::move(backend);
}

ExecutorBase::~ExecutorBase() {
  // A child's copy is never freed: the pool's threads, which did not come along, hold it too.
  if (backend_->is_inherited()) return;
  const bool is_at_exit = is_static_ && ExitDelay::may_be_exiting();
  backend_->destroy(/*is_abandoning=*/is_at_exit || std::uncaught_exceptions() > exceptions_at_start_);
}

}  // namespace isopool::detail
