#pragma once

#include <mpi.h>

#include <span>
#include <type_traits>
#include <vector>

namespace isopool::detail::mpi {

/// A private copy of a communicator, so that no message of the program's can meet one of ours. An error on it
/// ends the job, which is why no call's result is checked.
class Communicator {
 public:
  /// Collective. It does not spin while it waits for the other ranks.
  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] MPI_Comm get() const noexcept { return handle_; }
  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// Collective: every rank's value, by rank.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> gather(const T& own) const {
    std::vector<T> all(static_cast<std::size_t>(size_));
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, handle_);
    return all;
  }

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

/// Also lets MPI make progress.
[[nodiscard]] bool are_complete(std::span<MPI_Request> requests) noexcept;

}  // namespace isopool::detail::mpi
