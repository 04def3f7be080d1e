// error: a callback cannot be passed to a worker process; pass an isopool::HostFunction
#include <isopool/isopool.hpp>

void show(int /*percent*/) {}

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.run([](void (*progress)(int)) { progress(1); }, show);
}
