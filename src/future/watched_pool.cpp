#include "future/watched_pool.hpp"

#include <atomic>
#include <mutex>

#include "os/fork.hpp"

namespace isopool::detail {
namespace {

constinit std::atomic<std::uint64_t> pools_added = 0;

struct KnownPool {
  std::weak_ptr<WatchedPool> pool;
  std::uint32_t epoch = os::process_epoch();
};

/// Needs the global mutex. It is never destroyed, since pools may be static objects themselves.
std::vector<KnownPool>& known_pools() {
  static auto& pools = *new std::vector<KnownPool>;
  std::erase_if(pools, [](const KnownPool& known) {
    return known.pool.expired() || known.epoch != os::process_epoch();
  });
  return pools;
}

}  // namespace

std::vector<std::shared_ptr<WatchedPool>> WatchedPool::all() {
  // It outlives the lock, since it may hold a pool's last reference.
  std::vector<std::shared_ptr<WatchedPool>> pools;
  const std::lock_guard lock(os::global_mutex());
  const std::vector<KnownPool>& listed = known_pools();
  pools.reserve(listed.size());
  for (const KnownPool& known : listed) {
    if (std::shared_ptr<WatchedPool> pool = known.pool.lock()) pools.push_back(std::move(pool));
  }
  return pools;
}

void WatchedPool::add(const std::shared_ptr<WatchedPool>& pool) {
  const std::lock_guard lock(os::global_mutex());
  known_pools().push_back({pool});
  ++pools_added;
}

std::uint64_t WatchedPool::added() noexcept { return pools_added; }

}  // namespace isopool::detail
