// error: a writable SharedArray cannot be sent to another machine
#include <isopool/mpi_pool_executor.hpp>

int main() {
  isopool::MpiPoolExecutor pool;
  pool.submit([](isopool::SharedArray<int> values) { values[0] = 1; }, isopool::SharedArray<int>(1));
}
