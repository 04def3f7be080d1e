// error: then() calls its function with the future's value
#include <isopool/isopool.hpp>

int main() {
  isopool::ThreadPoolExecutor pool;
  pool.submit([] { return 1; }).then([](const isopool::Future<int>& future) { return future.result(); });
}
