// A program whose lines are counted with --coverage.
#include <isopool/isopool.hpp>

namespace {

int runs = 0;

void count_in_task() {
  ++runs;  // in tasks
}

void count_in_program() {
  ++runs;  // in the program
}

}  // namespace

ISOPOOL_TASK(count_in_task);

int main() {
  count_in_program();
  isopool::ProcessPoolExecutor pool({.max_workers = 2, .max_tasks_per_worker = 1});
  for (int i = 0; i != 3; ++i) pool.submit(count_in_task).result();
}
