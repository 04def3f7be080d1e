#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <utility>

#include "thread_peer.hpp"
#include "tiny_tasks.hpp"

namespace {

class OneTbb : public bench::ThreadPeer {
 public:
  static constexpr std::string_view name = "onetbb";

  std::future<std::int64_t> add(std::int64_t a, std::int64_t b) {
    bench::Addition task{.a = a, .b = b};
    auto future = task.sum.get_future();
    arena_.enqueue(std::move(task));
    return future;
  }

 private:
  // oneTBB counts the submitting thread, and would otherwise start one worker on two CPUs.
  tbb::global_control threads_{tbb::global_control::max_allowed_parallelism, bench::worker_count + 1};
  tbb::task_arena arena_{bench::worker_count, 0};
};

}  // namespace

int main(int argc, char** argv) { return bench::run(bench::tiny_task_workloads<OneTbb>(), argc, argv); }
