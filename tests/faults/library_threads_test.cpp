// The threads that numerical libraries use in a worker, and the CPUs that OpenMP leaves it.

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "kit/fault_test.hpp"

extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int count);

namespace faults {
namespace {

using LibraryThreads = FaultTest;
using Limits = std::array<int, 3>;

int openmp_limit() { return omp_get_max_threads(); }
ISOPOOL_TASK(openmp_limit);

Limits other_limits() {
  void* const library = dlopen(ISOPOOL_COUNTED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  return *reinterpret_cast<const Limits* (*)()>(dlsym(library, "limits_of_libraries"))();
}
ISOPOOL_TASK(other_limits);

TEST_F(LibraryThreads, WorkersShareTheCpusUnlessTheUserChooses) {
  const int cpus = isopool::usable_cpus();
  EXPECT_EQ(ProcessPool(1).submit(openmp_limit).result(), cpus);
  EXPECT_EQ(ProcessPool(2).submit(openmp_limit).result(), std::max(cpus / 2, 1));
  EXPECT_EQ(ProcessPool({.max_workers = 2, .threads_per_worker = 77}).submit(openmp_limit).result(), 77);
  const auto choose = [] { omp_set_num_threads(55); };
  EXPECT_EQ(ProcessPool({.initializer = choose, .threads_per_worker = 77}).submit(openmp_limit).result(), 55);
  EXPECT_THROW(ProcessPool({.threads_per_worker = 0}), std::invalid_argument);
}

TEST_F(LibraryThreads, AnActorIsLimitedOnlyByAChoiceAndAThreadNever) {
  const auto limit_of_actor = [](const PoolOptions& options) {
    ProcessPool pool(options);
    return pool.make_actor<std::string>().call([](std::string& /*self*/) { return openmp_limit(); }).result();
  };
  EXPECT_EQ(limit_of_actor({.max_workers = 2}), openmp_limit());
  EXPECT_EQ(limit_of_actor({.max_workers = 2, .threads_per_worker = 77}), 77);
  EXPECT_EQ(ThreadPool({.threads_per_worker = 77}).submit(openmp_limit).result(), openmp_limit());
}

TEST_F(LibraryThreads, EachLoadedLibraryIsFoundAndKeepsToItsOwnVariable) {
  in_host_process([] {
    ASSERT_EQ(other_limits(), Limits());
    setenv("MKL_NUM_THREADS", "3", 1);
    const int share = std::max(isopool::usable_cpus() / 2, 1);
    EXPECT_EQ(isopool::ProcessPoolExecutor(2).submit(other_limits).result(), (Limits{share, 0, share}));
    EXPECT_EQ(isopool::ProcessPoolExecutor({.threads_per_worker = 7}).submit(other_limits).result(),
              (Limits{7, 7, 7}));
    setenv("OMP_NUM_THREADS", "1", 1);
    EXPECT_EQ(isopool::ProcessPoolExecutor(1).submit(other_limits).result(), (Limits{1, 0, 1}));
    EXPECT_EQ(other_limits(), Limits());
  });
}

TEST_F(LibraryThreads, OpenMpsBindingOfTheMainThreadDoesNotReachWorkers) {
  cpu_set_t given;
  ASSERT_EQ(sched_getaffinity(0, sizeof given, &given), 0);
  const std::string each = ' ' + std::to_string(CPU_COUNT(&given));
  const std::string expected = std::to_string(isopool::usable_cpus()) + each + each + each + '\n';
  for (const char* const setting : {"OMP_PROC_BIND=true", "OMP_PLACES=threads", "OMP_PLACES=threads(1)"}) {
    const auto run = [&] { execlp("env", "env", setting, ISOPOOL_BOUND_HOST_PROGRAM, nullptr); };
    EXPECT_EQ(written_to(STDOUT_FILENO, run), expected) << setting;
  }
}

}  // namespace
}  // namespace faults
