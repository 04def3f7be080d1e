// oneTBB as its own users write it: with no std::future in the way.
#include <sched.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <atomic>
#include <functional>

#include "sweeps.hpp"
#include "tiny_tasks.hpp"

namespace bench {
namespace {

// One task at a time runs on a worker while the caller spins, as isopool's caller does.
class OneTbb {
 public:
  static constexpr std::string_view name = "onetbb";
  using Answer = std::atomic<std::int64_t>;

  static std::vector<pid_t> worker_pids() { return {}; }

  Answer* add(std::int64_t a, std::int64_t b) {
    answer_.store(0, std::memory_order_relaxed);
    arena_.enqueue([this, a, b] { answer_.store(a + b, std::memory_order_release); });
    return &answer_;
  }
  static std::int64_t get(Answer* answer) {
    for (int spins = 0; answer->load(std::memory_order_acquire) == 0;) {
      if (++spins > 2000) sched_yield();
    }
    return answer->load(std::memory_order_relaxed);
  }

 private:
  // oneTBB counts the submitting thread, and would otherwise start one worker on two CPUs.
  tbb::global_control threads_{tbb::global_control::max_allowed_parallelism, worker_count + 1};
  tbb::task_arena arena_{worker_count, 0};
  Answer answer_ = 0;
};

void loops() {
  report_loops(OneTbb::name, []<int Rounds>(Word count) {
    std::vector<Word> values(count);
    tbb::parallel_for(Word{0}, count, [&](Word i) { values[i] = churn(i, Rounds); });
    return sum_of(values);
  });
}

void sums() {
  report_sums(OneTbb::name, []<int Rounds>(Word count) {
    const auto add = [](const tbb::blocked_range<Word>& block, Word sum) {
      for (Word i = block.begin(); i != block.end(); ++i) sum += churn(i, Rounds);
      return sum;
    };
    return tbb::parallel_reduce(tbb::blocked_range<Word>(0, count), Word{0}, add, std::plus());
  });
  report_in_place<std::vector<Word>>(OneTbb::name, [](std::vector<Word>& values) {
    tbb::parallel_for(Word{0}, values.size(), [&](Word i) { values[i] = churn(values[i], 5); });
  });
}

void tasks() {
  report_tasks(OneTbb::name, []<int Rounds>(Word count) {
    std::vector<Word> values(count);
    tbb::task_group group;
    for (Word i = 0; i != count; ++i) group.run([&values, i] { values[i] = churn(i, Rounds); });
    group.wait();
    return sum_of(values);
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Workloads workloads = bench::round_trip_workloads<bench::OneTbb>();
  workloads["loops"] = [] { tbb::task_arena(bench::worker_count).execute(bench::loops); };
  workloads["sums"] = [] { tbb::task_arena(bench::worker_count).execute(bench::sums); };
  workloads["tasks"] = [] { tbb::task_arena(bench::worker_count).execute(bench::tasks); };
  return bench::run(workloads, argc, argv);
}
