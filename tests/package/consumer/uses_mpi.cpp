#include <isopool/mpi_pool_executor.hpp>

int main() {
  isopool::MpiPoolExecutor pool(1);
  return pool.submit([](int n) { return n * n; }, 7).result() == 49 ? 0 : 1;
}
