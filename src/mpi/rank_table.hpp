#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "mpi/communicator.hpp"

namespace isopool::detail::mpi {

/// What the ranks of a communicator tell each other when they meet.
class RankTable {
 public:
  /// Collective. Throws BrokenExecutor, on every rank, unless they can work together.
  explicit RankTable(const Communicator& communicator);

  [[nodiscard]] int own_rank() const noexcept { return own_rank_; }
  [[nodiscard]] int size() const noexcept { return static_cast<int>(members_.size()); }
  /// Such as "rank 2 (host node17)".
  [[nodiscard]] std::string describe(int rank) const;
  [[nodiscard]] std::string own_location() const { return describe(own_rank_); }

  /// By rank: an even share of the CPUs that it has in common with others, and at least one.
  [[nodiscard]] std::vector<int> default_workers() const;
  /// Warns on standard error, once in a process, if the launcher has bound this rank to fewer CPUs.
  void warn_if_bound_below(int workers) const;

 private:
  struct Member {
    std::uint64_t program;
    std::uint64_t cpu_set;  // a hash of which CPUs it may use
    int cpus;
    int thread_level;
    std::array<char, HOST_NAME_MAX + 1> host;
  };

  [[nodiscard]] static Member describe_self();

  int own_rank_;
  std::vector<Member> members_;
};

}  // namespace isopool::detail::mpi
