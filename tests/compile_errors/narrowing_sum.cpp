// error: the sum has the type of the initial value
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  return pool.reduce(std::plus(), 0, [](int n) { return n / 2.0; }, std::vector{1, 2});
}
