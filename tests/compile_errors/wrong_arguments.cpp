// error: the task cannot be called with these arguments
#include <isopool/isopool.hpp>

int square(int n) { return n * n; }
ISOPOOL_TASK(square);

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.submit(square, "two");
}
