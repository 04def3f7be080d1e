// Run with OpenMP's binding on. Prints the CPUs of a default pool, and then those that a worker has after a
// parallel region: with each start method, and on a thread.

#include <sched.h>

#include <iostream>
#include <isopool/isopool.hpp>

extern "C" void GOMP_parallel(void (*region)(void*), void* data, unsigned threads,
                              unsigned flags);  // NOLINT(*-identifier-naming)

namespace {

int count_own_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

int count_cpus_after_a_region() {
  GOMP_parallel([](void* /*data*/) {}, nullptr, 0, 0);
  return count_own_cpus();
}
ISOPOOL_TASK(count_cpus_after_a_region);

}  // namespace

int main() try {
  const int own = count_own_cpus();
  std::cout << isopool::usable_cpus();
  for (const auto method : {isopool::StartMethod::fork, isopool::StartMethod::spawn})
    std::cout
        << ' '
        << isopool::ProcessPoolExecutor({.start_method = method}).submit(count_cpus_after_a_region).result();
  std::cout << ' ' << isopool::ThreadPoolExecutor().submit(count_cpus_after_a_region).result() << '\n';
  return count_own_cpus() == own ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
