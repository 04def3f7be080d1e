#include "isopool/when_all.hpp"

#include <atomic>

#include "future/input_links.hpp"
#include "future/out_of_memory.hpp"
#include "future/waiter.hpp"

namespace isopool::detail {
namespace {

struct Join {
  void count(Status ending, std::exception_ptr error, CallbackQueue& to_run) {
    if (ending == Status::succeeded && missing.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    if (ending == Status::cancelled) output->try_cancel(to_run);
    if (!output->try_start()) return;
    try {
      if (!error) gather(inputs, *output);
    } catch (...) {
      error = current_error();
    }
    inputs = std::vector<CoreRef>();
    output->settle(error ? Status::failed : Status::succeeded, error, to_run);
  }

  std::vector<CoreRef> inputs;
  std::unique_ptr<FutureCore, ReleaseProducer> output;
  GatherValues gather = nullptr;
  std::atomic<std::size_t> missing;
};

}  // namespace

void join_futures(std::vector<CoreRef> inputs, std::unique_ptr<FutureCore, ReleaseProducer> output,
                  GatherValues gather) {
  const auto join = std::make_shared<Join>();
  join->inputs = Waiter(std::move(inputs), ReturnWhen::all_completed).release();
  join->output = std::move(output);
  join->gather = gather;
  join->missing = join->inputs.size() + 1;  // the extra one is for a list with no inputs
  std::vector<FutureCore*> cores;
  cores.reserve(join->inputs.size());
  for (const CoreRef& input : join->inputs) cores.push_back(input.get());

  const auto count = [own = join.get()](Status ending, std::exception_ptr error, CallbackQueue& to_run) {
    own->count(ending, std::move(error), to_run);
  };
  const std::shared_ptr<InputLinks> links = InputLinks::create(*join->output, cores, count, join);
  CallbackQueue to_run;
  try {
    // However the output ends, the links go, and with the last of them the join and its inputs.
    join->output->add_urgent_callback(make_callback([links](CallbackQueue& /*to_run*/) { links->cut(); }),
                                      /*keeps_order=*/false, to_run);
  } catch (...) {
    links->cut();
    throw;
  }
  links->attach(/*keeps_order=*/true);
  join->count(Status::succeeded, nullptr, to_run);
  to_run.run();
}

}  // namespace isopool::detail
