#include "isopool/detail/schedule/dependent.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "future/job_extras.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/future/completions.hpp"

namespace isopool::detail {

void Dependent::await(FutureCore& own, std::span<FutureCore* const> inputs, bool yields_to_shutdown) {
  Job& job = *own.job();
  PromiseTracer tracer;
  for (FutureCore* const input : inputs) tracer.add(input->unset_promise());
  if (yields_to_shutdown || !tracer.trace().expired()) {
    extras_for(job).unset_promise = tracer.trace();
    job.extras->yields_to_shutdown = yields_to_shutdown;
  }
  // All that can throw comes before the job is the pool's. The callbacks keep the pool alive, since they may
  // run after the job has been cancelled.
  std::vector<std::unique_ptr<Callback>> links;
  links.reserve(inputs.size());
  for (FutureCore* const input : inputs) {
    static_cast<void>(input->done());  // throws for one that a fork left unfinished
    links.push_back(make_callback([this, self = CoreRef(&own), source = CoreRef(input),
                                   pool = job.backend->share()](CallbackQueue& to_run) mutable {
      const Status ending = source->status();
      std::exception_ptr error = source->error();
      source.reset();  // a value that only the job can read is moved, and not copied
      count_input(*self->job(), ending, std::move(error), to_run);
    }));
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
  for (std::size_t i = 0; i != inputs.size(); ++i)
    inputs[i]->add_urgent_callback(std::move(links[i]), /*keeps_order=*/false);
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
