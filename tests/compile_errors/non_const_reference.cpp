// error: a process task cannot take a non-const reference
#include <isopool/isopool.hpp>

void increment(int& n) { ++n; }
ISOPOOL_TASK(increment);

int main() {
  isopool::ProcessPoolExecutor pool;
  int n = 1;
  pool.submit(increment, n);
}
