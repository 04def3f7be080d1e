#include <unistd.h>

#include <isopool/isopool.hpp>

#include "tasks.hpp"

pid_t process_id() { return ::getpid(); }
ISOPOOL_TASK(process_id);

int negate_on(isopool::ProcessPoolExecutor& pool, int n) {
  return pool.submit([](int value) { return -value; }, n).result();
}
