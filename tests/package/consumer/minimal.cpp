#include <cstdlib>
#include <iostream>

#include <isopool/isopool.hpp>

// Serializing a struct and naming a crash's frames need every library that isopool depends on.
struct Point {
  int x = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & x;
  }
};

int square_or_abort(Point point) {
  if (point.x < 0) std::abort();
  return point.x * point.x;
}
ISOPOOL_TASK(square_or_abort);

int main() {
  isopool::ProcessPoolExecutor pool(1);
  try {
    pool.submit(square_or_abort, Point{-1}).result();
  } catch (const isopool::WorkerCrashed& crash) {
    std::cout << crash.what() << '\n' << crash.stack_trace();
    const bool named = crash.stack_trace().find("square_or_abort") != std::string::npos;
    return named && pool.submit(square_or_abort, Point{7}).result() == 49 ? 0 : 1;
  }
  return 1;
}
