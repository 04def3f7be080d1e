#include "mpi/communicator.hpp"

#include <array>
#include <cstdlib>
#include <utility>

#include "isopool/errors.hpp"
#include "mpi/backoff.hpp"
#include "mpi/mpi_mutex.hpp"

namespace isopool::detail::mpi {
namespace {

void await(Request& request) noexcept {
  EventCount never_notified;
  for (const Backoff backoff; !request.is_over();) backoff.pause(never_notified.watch());
}

using LossMark = std::shared_ptr<std::atomic<bool>>;

/// The mark is an attribute of the program's communicator, so it lasts as long as that.
LossMark loss_mark_of(MPI_Comm original) {
  const std::lock_guard lock(mpi_mutex());
  static constinit int key = MPI_KEYVAL_INVALID;
  const auto release = [](MPI_Comm, int, void* mark, void*) {
    delete static_cast<LossMark*>(mark);
    return MPI_SUCCESS;
  };
  if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release, &key, nullptr);
  void* mark = nullptr;
  int is_found = 0;
  MPI_Comm_get_attr(original, key, static_cast<void*>(&mark), &is_found);
  if (is_found == 0) {
    mark = new LossMark(std::make_shared<std::atomic<bool>>(false));
    MPI_Comm_set_attr(original, key, mark);
  }
  return *static_cast<LossMark*>(mark);
}

}  // namespace

bool Request::is_over() noexcept {
  if (handle_ == MPI_REQUEST_NULL || has_failed()) return true;
  const std::lock_guard lock(mpi_mutex());
  int is_complete = 0;
  error_ = MPI_Test(&handle_, &is_complete, MPI_STATUS_IGNORE);
  return is_complete != 0 || has_failed();
}

LossCause Request::failure() const {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  const std::lock_guard lock(mpi_mutex());
  int kind = 0;  // MPICH's words for the error itself take many lines
  int length = 0;
  MPI_Error_class(error_, &kind);
  MPI_Error_string(kind, text.data(), &length);
  LossCause cause{std::string("MPI reported \"") + text.data() + '"'};
#if defined(OPEN_MPI) && defined(MPI_ERR_PROC_FAILED)
  cause.is_known_dead = kind == MPI_ERR_PROC_FAILED;
#endif
  return cause;
}

// NOLINTBEGIN(*MPI-Checker): a Request is completed by a test, in another function
Communicator::Communicator(MPI_Comm original) : has_lost_rank_(loss_mark_of(original)) {
  if (has_lost_rank()) {
    throw BrokenExecutor(
        "an earlier pool has lost a rank of this communicator, and a new one would wait for that rank for "
        "ever; use a communicator without it");
  }
  Request copying;
  {
    const std::lock_guard lock(mpi_mutex());
    MPI_Comm_idup(original, &handle_, &copying.handle_);
  }
  await(copying);
  const std::lock_guard lock(mpi_mutex());
  MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(handle_, &rank_);
  MPI_Comm_size(handle_, &size_);
}

Communicator::~Communicator() {
  const std::lock_guard lock(mpi_mutex());
  if (!has_open_requests_) MPI_Comm_free(&handle_);
}

void Communicator::gather_bytes(const void* own, int size, void* all) const {
  Request request;
  {
    const std::lock_guard lock(mpi_mutex());
    request.error_ = MPI_Iallgather(own, size, MPI_BYTE, all, size, MPI_BYTE, handle_, &request.handle_);
  }
  await(request);
  if (request.has_failed()) abort();
}

Request Communicator::send(std::span<const std::byte> bytes, int rank, Tag tag) const noexcept {
  const std::lock_guard lock(mpi_mutex());
  Request request;
  request.error_ = MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, rank,
                             static_cast<int>(tag), handle_, &request.handle_);
  // After a write to a dead rank, Open MPI 4 watches the closed socket until it next makes progress. Another
  // send to that rank before then would corrupt its event list, and it would spin for ever.
  int is_complete = 0;
  if (!request.has_failed()) request.error_ = MPI_Test(&request.handle_, &is_complete, MPI_STATUS_IGNORE);
  return request;
}

Request Communicator::receive(std::span<std::byte> bytes, int rank, Tag tag) const noexcept {
  const std::lock_guard lock(mpi_mutex());
  Request request;
  request.error_ = MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, rank,
                             static_cast<int>(tag), handle_, &request.handle_);
  return request;
}

std::optional<Communicator::Found> Communicator::find(int rank, Tag tag) const {
  const std::lock_guard lock(mpi_mutex());
  int is_found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  Request request;
  request.error_ = MPI_Improbe(rank, static_cast<int>(tag), handle_, &is_found, &message, &status);
  if (request.has_failed()) return Found{rank, {}, request};
  if (is_found == 0) return std::nullopt;
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  std::vector<std::byte> bytes(static_cast<std::size_t>(size));
  request.error_ = MPI_Imrecv(bytes.data(), size, MPI_BYTE, &message, &request.handle_);
  return Found{status.MPI_SOURCE, std::move(bytes), request};
}
// NOLINTEND(*MPI-Checker)

void Communicator::keep_for_ever(std::shared_ptr<void> memory) {
  const std::lock_guard lock(mpi_mutex());
  static auto& kept = *new std::vector<std::shared_ptr<void>>;
  kept.push_back(std::move(memory));
  has_open_requests_ = true;
}

void Communicator::abort() const noexcept {
  const std::lock_guard lock(mpi_mutex());
  MPI_Abort(handle_, EXIT_FAILURE);
}

}  // namespace isopool::detail::mpi
