// error: a capturing lambda
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  int offset = 1;
  pool.submit([offset](int n) { return n + offset; }, 2);
}
