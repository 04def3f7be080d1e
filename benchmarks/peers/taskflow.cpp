#include <taskflow/taskflow.hpp>

#include "thread_peer.hpp"
#include "tiny_tasks.hpp"

namespace {

class Taskflow : public bench::ThreadPeer {
 public:
  static constexpr std::string_view name = "taskflow";

  std::future<std::int64_t> add(std::int64_t a, std::int64_t b) {
    return pool_.async([a, b] { return a + b; });
  }

 private:
  tf::Executor pool_{bench::worker_count};
};

}  // namespace

int main(int argc, char** argv) { return bench::run(bench::tiny_task_workloads<Taskflow>(), argc, argv); }
