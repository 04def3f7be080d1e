// The tests run on rank 0, and the other ranks serve all their pools.
#include <gtest/gtest.h>

#include <cstdlib>
#include <isopool/mpi_pool_executor.hpp>
#include <string>

#include "mpi/own_rank.hpp"

namespace {

// Not set in main(), which a spawned server never runs.
const int rank_before_the_first_pool = [] {
  for (const char* const name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {  // Open MPI's and MPICH's
    if (const char* const rank = std::getenv(name)) return std::stoi(rank);
  }
  return -1;
}();

}  // namespace

int isopool::test::own_rank() { return rank_before_the_first_pool; }

int main(int argc, char** argv) {
  isopool::MpiPoolExecutor(1).shutdown();
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
