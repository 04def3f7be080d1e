// Stands in front of MPI, and ends a program that breaks the rules of MPI_THREAD_SERIALIZED.
#include <mpi.h>
#include <sched.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

std::atomic<int> calls_under_way = 0;
std::thread::id starting_thread;

void require(bool holds, const char* complaint) {
  if (holds) return;
  static_cast<void>(std::fputs(complaint, stderr));
  std::_Exit(EXIT_FAILURE);
}

template <class Call>
int alone(Call call) {
  require(++calls_under_way == 1, "two MPI calls overlap\n");
  ::sched_yield();  // makes an overlap likely
  const int result = call();
  --calls_under_way;
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are MPI's
int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  starting_thread = std::this_thread::get_id();
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize() {
  if (std::getenv("ANNOUNCE_FINALIZE") != nullptr) static_cast<void>(std::fputs("finalizing\n", stderr));
  require(starting_thread == std::this_thread::get_id() || std::getenv("ANY_THREAD_FINALIZES") != nullptr,
          "MPI is finalized on another thread\n");
  return PMPI_Finalize();
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  return alone([&] { return PMPI_Test(request, flag, status); });
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  return alone([&] { return PMPI_Improbe(source, tag, comm, flag, message, status); });
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return alone([&] { return PMPI_Isend(data, count, type, rank, tag, comm, request); });
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm* copy, MPI_Request* request) {
  return alone([&] { return PMPI_Comm_idup(comm, copy, request); });
}
// NOLINTEND(readability-*)
