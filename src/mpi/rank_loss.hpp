#pragma once

#include <cstddef>
#include <string>

namespace isopool::detail::mpi {

/// Rank 0 has given a rank up, for all pools and for good.
struct RankLoss {
  std::size_t rank;
  std::string text;  // such as "rank 2 (host node17) was given up, since it was silent for 60 s"
};

}  // namespace isopool::detail::mpi
