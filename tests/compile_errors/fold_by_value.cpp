// error: the task of fold must take the sum by non-const reference
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  return pool.fold(std::plus(), 0, [](auto sum, int n) { sum += n; }, std::vector{1, 2});
}
