// error: an argument type has no serialize()
#include <isopool/isopool.hpp>
#include <vector>

struct Point {
  int x;
  int y;
};

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.submit([](const std::vector<Point>& points) { return points.size(); }, std::vector<Point>(2));
}
