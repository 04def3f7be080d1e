// error: this task could change an element, but the change would not reach the caller
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  std::vector<bool> flags(3);
  pool.for_each([](auto&& flag) { flag = true; }, flags);
}
