#pragma once

#include <memory>
#include <vector>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail::mpi {

/// The initializer of a rank's process pool. It numbers the worker within the whole pool, then runs the
/// user's initializer, which stays encoded until then.
struct RankInitializer {
  void operator()() const;

  int first_index = 0;
  std::vector<std::byte> task{};  // a saved TaskIdentity; empty if the user has none
  std::shared_ptr<const Payload> payload{};
};

}  // namespace isopool::detail::mpi

template <>
struct isopool::detail::Codec<isopool::detail::mpi::RankInitializer> {
  static constexpr Traits traits{.may_run_user_code = true};

  static void save(Writer& writer, const mpi::RankInitializer& initializer);
  static void load(Reader& reader, mpi::RankInitializer& initializer);
};
