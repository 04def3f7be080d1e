// error: a class that inherits serialize() and adds members
// names: Run
#include <isopool/isopool.hpp>

struct Mesh {
  int cells = 0;
  void serialize(auto& archive, unsigned /*version*/) { archive & cells; }
};
struct Run : Mesh {
  double tolerance = 1e-3;
};

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.submit([](const Run&) {}, Run());
}
