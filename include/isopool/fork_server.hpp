#pragma once

#include <memory>
#include <utility>

#include "isopool/start_method.hpp"

namespace isopool {

namespace detail {
class ServerProcess;
struct ForkServerAccess;
}  // namespace detail

/// A ForkServer is the process from which process pools fork their workers.
///
/// A lock that another thread holds when a pool forks the program stays held in that pool's workers. To avoid
/// that, make a ForkServer at the top of `main`, before any thread starts, and pass it as
/// `PoolOptions::fork_server`. Any number of pools may share one, and it may be destroyed before them.
class ForkServer {
 public:
  /// Forks the program now.
  ForkServer();
  /// Starts the server by the given method. With `spawn`, it has none of the program's memory or locks, so
  /// you can make it at any time.
  explicit ForkServer(StartMethod method);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  ~ForkServer();

 private:
  friend struct detail::ForkServerAccess;
  explicit ForkServer(std::shared_ptr<detail::ServerProcess> process) noexcept
      : process_(std::move(process)) {}

  std::shared_ptr<detail::ServerProcess> process_;
};

}  // namespace isopool
