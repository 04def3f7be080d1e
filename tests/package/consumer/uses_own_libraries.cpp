#include <isopool/isopool.hpp>

#include "tasks.hpp"

int main() {
  isopool::ProcessPoolExecutor pool(1);
  if (pool.submit(greet, "library").result() != "hello, library") return 1;
  if (pool.submit(process_id).result() != pool.worker_pids().at(0)) return 2;
  return negate_on(pool, 3) == -3 ? 0 : 3;
}
