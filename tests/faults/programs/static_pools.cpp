// Uses pools with static storage, then ends with a task unfinished: by returning, or by exit() if the
// argument is "exit". If it is "destructor", a static destructor makes one more pool. With "recursion" tasks
// use their own pools, and with "unfinished" it exits while tasks wait for a stream's reader and for a
// promise.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>
#include <thread>

#include <isopool/isopool.hpp>

namespace {

const isopool::Promise<int> never_set;

// Constructed before the tasks below are registered.
isopool::ProcessPoolExecutor global_pool(1);
isopool::ThreadPoolExecutor global_threads(1);

isopool::ProcessPoolExecutor& static_pool() {
  static isopool::ProcessPoolExecutor pool(1);
  return pool;
}

int square(int value) { return value * value; }
ISOPOOL_TASK(square);

// From glibc 2.41 on, exit() holds a lock meanwhile, which its workers need for their own exit().
struct MakesAPool {
  ~MakesAPool() {
    isopool::ProcessPoolExecutor pool(1);
    const bool has_exited = pool.submit([] { std::exit(3); }).exception() != nullptr;
    std::cout << "exited " << has_exited << '\n' << std::flush;
    pool.submit([] { return std::atexit([] { std::cout << "cleaned up\n"; }); }).result();
  }
};

void use_own_pools() {
  for (const auto& future : {global_pool.submit([] { return global_pool.submit(square, 2).result(); }),
                             static_pool().submit([] { return static_pool().submit(square, 2).result(); })}) {
    try {
      std::cout << future.result() << '\n';
    } catch (const isopool::InvalidStateError&) {
      std::cout << "refused\n" << std::flush;
    }
  }
}

// An exit waits for a result like this one before it destroys any pool.
struct Archived {
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
  int value = 0;
};

[[noreturn]] void exit_with_unfinished_work() {
  const auto report = [](const auto& done) {
    std::cout << (done.cancelled() ? "cancelled\n" : "finished\n");
  };
  std::thread([] { std::this_thread::sleep_for(std::chrono::hours(1)); }).detach();
  const auto unread = global_pool.stream([](const isopool::Emitter<int>& out) {
    while (out.emit(0)) {
    }
  });
  const auto archived = [](int value) { return Archived{value}; };
  global_pool.submit(archived, 1);
  global_pool.submit(archived, isopool::after(never_set.future())).add_done_callback(report);
  global_threads.submit(square, isopool::after(never_set.future())).add_done_callback(report);
  std::exit(EXIT_SUCCESS);
}

}  // namespace

int main(int argc, char** argv) try {
  std::cout << "global " << global_pool.submit(square, 2).result() << '\n';
  std::cout << "static " << static_pool().submit(square, 3).result() << '\n';
  std::cout << "threads " << global_threads.submit(square, 4).result() << '\n' << std::flush;

  const std::string_view ending = std::span(argv, static_cast<std::size_t>(argc)).back();
  if (ending == "unfinished") exit_with_unfinished_work();
  if (ending == "recursion") use_own_pools();
  if (ending == "destructor") {
    static const MakesAPool at_exit;
    return EXIT_SUCCESS;
  }
  static_cast<void>(global_pool.submit([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    std::cout << "late " << square(5) << '\n';
  }));
  if (ending == "exit") {
    const isopool::ProcessPoolExecutor never_destroyed(1);
    std::exit(EXIT_SUCCESS);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
