#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace isopool::detail::mpi {

enum class Tag : std::uint8_t { head, piece, receipt, pulse };

/// Why a rank is given up.
struct LossCause {
  std::string words;  // such as "it was silent for 60 s"
  /// Open MPI has said that the rank is dead, so it will finalize without it.
  bool is_known_dead = false;
  /// The rank is rank 0, which has said that it has given this rank up.
  bool is_dismissal = false;
};

/// An operation that MPI has begun. Its bytes must stay in place until it is over.
class Request {
 public:
  /// Also lets MPI make progress.
  [[nodiscard]] bool is_over() noexcept;
  [[nodiscard]] bool has_failed() const noexcept { return error_ != MPI_SUCCESS; }
  [[nodiscard]] LossCause failure() const;

 private:
  friend class Communicator;

  MPI_Request handle_ = MPI_REQUEST_NULL;
  int error_ = MPI_SUCCESS;
};

/// A private copy of a communicator, so that no message of the program's can meet one of ours. Any thread may
/// use it. An error in a collective call ends the job, and any other only fails its request.
class Communicator {
 public:
  /// Collective. It does not spin while it waits for the other ranks. Throws BrokenExecutor if an earlier
  /// copy has lost a rank, since it would wait for that one for ever.
  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// Collective: every rank's value, by rank. It is for the start, since it would wait for a lost rank.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> gather(const T& own) const {
    std::vector<T> all(static_cast<std::size_t>(size_));
    gather_bytes(&own, sizeof own, all.data());
    return all;
  }

  [[nodiscard]] Request send(std::span<const std::byte> bytes, int rank, Tag tag) const noexcept;
  [[nodiscard]] Request receive(std::span<std::byte> bytes, int rank, Tag tag) const noexcept;

  struct Found {
    int sender;
    std::vector<std::byte> bytes;
    Request request;  // that fills those, or else the failure to look
  };
  /// Begins to receive a message of any size, if one has come. The rank may be MPI_ANY_SOURCE.
  [[nodiscard]] std::optional<Found> find(int rank, Tag tag) const;

  /// Takes memory that an operation with a lost rank names. MPI cannot be made to let go of it.
  void keep_for_ever(std::shared_ptr<void> memory);
  /// Marks the original too.
  void note_loss() noexcept { *has_lost_rank_ = true; }
  [[nodiscard]] bool has_lost_rank() const noexcept { return *has_lost_rank_; }
  /// Ends every rank.
  void abort() const noexcept;

 private:
  void gather_bytes(const void* own, int size, void* all) const;

  std::shared_ptr<std::atomic<bool>> has_lost_rank_;  // shared with the original, which may be freed first
  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::atomic<bool> has_open_requests_ = false;
};

}  // namespace isopool::detail::mpi
