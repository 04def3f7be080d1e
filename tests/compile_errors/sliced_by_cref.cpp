// error: only the base class of this argument would reach the worker
#include <functional>
#include <isopool/isopool.hpp>

struct Shape {
  virtual ~Shape() = default;
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
};
struct Square : Shape {};

int main() {
  const Square square;
  isopool::ProcessPoolExecutor pool;
  pool.submit([](const Shape&) {}, std::cref(square));
}
