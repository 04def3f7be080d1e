// error: a raw pointer cannot be passed to a worker process
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  const int n = 1;
  pool.submit([](const int* pointer) { return *pointer; }, &n);
}
