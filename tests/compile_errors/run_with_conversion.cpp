// error: this task could change an argument
#include <isopool/isopool.hpp>

int main() {
  isopool::ProcessPoolExecutor pool;
  int size = 0;
  const int status = pool.run([](long& own) { return static_cast<int>(++own); }, size);
  return status;
}
