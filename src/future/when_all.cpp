#include "isopool/when_all.hpp"

#include <atomic>

#include "future/out_of_memory.hpp"
#include "future/waiter.hpp"

namespace isopool::detail {
namespace {

struct Join {
  void count_success(CallbackQueue& to_run) {
    if (missing.fetch_sub(1, std::memory_order_acq_rel) != 1 || !output->try_start()) return;
    std::exception_ptr error;
    try {
      gather(inputs, *output);
    } catch (...) {
      error = current_error();
    }
    output->settle(error ? Status::failed : Status::succeeded, error, to_run);
  }

  std::vector<CoreRef> inputs;
  std::unique_ptr<FutureCore, ReleaseProducer> output;
  GatherValues gather = nullptr;
  std::atomic<std::size_t> missing;
};

}  // namespace

void join_futures(std::vector<CoreRef> inputs, std::unique_ptr<FutureCore, ReleaseProducer> output,
                  PromiseTrace& trace, GatherValues gather) {
  const auto join = std::make_shared<Join>();
  join->inputs = Waiter(std::move(inputs), ReturnWhen::all_completed).release();
  join->output = std::move(output);
  join->gather = gather;
  PromiseTracer tracer;
  for (const CoreRef& input : join->inputs) tracer.add(input->unset_promise());
  trace = tracer.trace();
  // The extra one is this function's, so that nobody gathers from the inputs during the loop.
  join->missing = join->inputs.size() + 1;
  for (const CoreRef& input : join->inputs) {
    auto count = make_callback([join, core = input.get()](CallbackQueue& to_run) {
      if (core->status() == Status::succeeded) {
        join->count_success(to_run);
      } else if (core->status() == Status::cancelled) {
        join->output->try_cancel(to_run);
      } else if (join->output->try_start()) {
        join->output->settle(Status::failed, core->error(), to_run);
      }
    });
    input->add_urgent_callback(std::move(count), /*keeps_order=*/true);
  }
  CallbackQueue to_run;
  join->count_success(to_run);
  to_run.run();
}

}  // namespace isopool::detail
