// error: a callback cannot be passed to a worker process; pass an isopool::HostFunction
#include <functional>
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.submit([](const std::function<void(int)>& progress) { progress(1); }, [](int) {});
}
