#include "isopool/detail/schedule/dependent.hpp"

#include <memory>
#include <utility>

#include "future/input_links.hpp"
#include "future/job_extras.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/future/completions.hpp"

namespace isopool::detail {

Dependent::Dependent() = default;

Dependent::~Dependent() = default;

void Dependent::await(FutureCore& own, std::span<FutureCore* const> inputs, bool yields_to_shutdown) {
  Job& job = *own.job();
  // All that can throw comes before the job is the pool's. The callbacks keep the pool alive, since they may
  // run after the job has been cancelled.
  const auto owner =
      std::make_shared<std::pair<CoreRef, std::shared_ptr<Backend>>>(&own, job.backend->share());
  const auto count = [this, &job](Status ending, std::exception_ptr error, CallbackQueue& to_run) {
    count_input(job, ending, std::move(error), to_run);
  };
  InputLinks::create(own, inputs, count, owner);
  if (yields_to_shutdown || !origin_.unset_promise.expired()) {
    extras_for(job).unset_promise = origin_.unset_promise;
    job.extras->yields_to_shutdown = yields_to_shutdown;
  }
  missing_ = inputs.size();
  try {
    job.backend->enqueue_awaiting(job);
  } catch (const Error&) {
    if (!yields_to_shutdown) throw;
    CallbackQueue none;  // nobody has the future yet
    own.settle(Status::failed, current_error(), none);
    return job.release();
  }
  origin_.inputs->attach(/*keeps_order=*/false);
}

void Dependent::finish_with(Borrower& input) noexcept {
  input.finish();
  try {
    if (input.is_worth_keeping()) kept_inputs_.push_back(std::move(input));
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): a later task then saves the value again
  }
}

bool Dependent::keeps_inputs() const noexcept { return !kept_inputs_.empty(); }

void Dependent::release_inputs() noexcept {
  kept_inputs_.clear();
  if (origin_.inputs) origin_.inputs->cut();
}

void Dependent::count_input(Job& job, Status ending, std::exception_ptr error,
                            CallbackQueue& to_run) noexcept {
  if (ending == Status::succeeded && --missing_ != 0) return;
  if (!job.backend->claim(job)) return;
  if (ending == Status::succeeded) {
    try {
      error = bind_arguments();
    } catch (...) {
      error = current_error();
    }
    ending = error ? Status::failed : Status::pending;
  }
  job.backend->resume(job, ending, std::move(error), to_run);
}

}  // namespace isopool::detail
