// error: this task could change an element, but the change would not reach the caller
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  std::vector<int> numbers(3);
  pool.for_each([](long& number) { ++number; }, numbers);
}
