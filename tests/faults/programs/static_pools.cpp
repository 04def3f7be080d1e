// Uses pools with static storage, then ends with a task unfinished: by returning, or by exit() if the
// argument is "exit".

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>
#include <thread>

#include <isopool/isopool.hpp>

namespace {

// Constructed before the tasks below are registered.
isopool::ProcessPoolExecutor global_pool(1);
isopool::ThreadPoolExecutor global_threads(1);

isopool::ProcessPoolExecutor& static_pool() {
  static isopool::ProcessPoolExecutor pool(1);
  return pool;
}

int square(int value) { return value * value; }
ISOPOOL_TASK(square);

}  // namespace

int main(int argc, char** argv) try {
  std::cout << "global " << global_pool.submit(square, 2).result() << '\n';
  std::cout << "static " << static_pool().submit(square, 3).result() << '\n';
  std::cout << "threads " << global_threads.submit(square, 4).result() << '\n' << std::flush;

  static_cast<void>(global_pool.submit([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    std::cout << "late " << square(5) << '\n';
  }));
  if (std::string_view(std::span(argv, static_cast<std::size_t>(argc)).back()) == "exit") {
    const isopool::ProcessPoolExecutor never_destroyed(1);
    std::exit(EXIT_SUCCESS);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
