#include "isopool/detail/future/task_memory.hpp"

#include <pthread.h>

#include <array>

#include <climits>
#include "future/slabs.hpp"

// Every sanitizer that replaces malloc defines this.
// NOLINTNEXTLINE(*-reserved-identifier)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_allocated_size(const volatile void*);

namespace isopool::detail {
namespace {

constexpr std::size_t largest_block = 512;

constexpr std::size_t sizes = largest_block / Slabs::granule + 1;

constinit std::array<Slabs, sizes> slabs_by_size;

struct ThreadCaches {
  std::array<Slabs::Cache, sizes> by_size;
  bool is_flushed_at_exit = false;
};
constinit thread_local ThreadCaches thread_caches;

/// Its destructor flushes a thread's caches. Registering that of a thread_local would take the loader's lock,
/// which a library's initializer may hold while it waits for a future.
constinit pthread_key_t cache_key = PTHREAD_KEYS_MAX;  // invalid, unless one can be made

[[gnu::constructor(101)]] void set_up_slabs() {
  ::pthread_atfork(nullptr, nullptr, [] {
    for (Slabs& slabs : slabs_by_size) slabs.restart_in_child();
  });
  ::pthread_key_create(&cache_key, [](void* /*caches*/) {
    thread_caches.is_flushed_at_exit = false;  // a later destructor may use them again
    for (std::size_t size = 0; size != sizes; ++size)
      thread_caches.by_size[size].flush(slabs_by_size[size], size * Slabs::granule);
  });
}

/// Threads may outlive a library that holds this code.
[[gnu::destructor(101)]] void delete_cache_key() { ::pthread_key_delete(cache_key); }

Slabs::Cache& cache_for(std::size_t granules) noexcept {
  ThreadCaches& caches = thread_caches;
  if (!caches.is_flushed_at_exit) [[unlikely]]
    caches.is_flushed_at_exit = ::pthread_setspecific(cache_key, &caches) == 0;
  return caches.by_size[granules];
}

/// A sanitizer must see each state freed, to report a reference into a future that is gone.
bool is_for_slabs(std::size_t size) noexcept {
  return size <= largest_block && &__sanitizer_get_allocated_size == nullptr;
}

std::size_t granules_in(std::size_t size) noexcept { return (size + Slabs::granule - 1) / Slabs::granule; }

// Only these two put blocks into an empty cache, so only they see to its flush.
[[gnu::noinline]] void* take_from_slabs(std::size_t granules) {
  return cache_for(granules).take(slabs_by_size[granules], granules * Slabs::granule);
}
[[gnu::noinline]] void put_to_slabs(void* block, std::size_t granules) noexcept {
  cache_for(granules).put(slabs_by_size[granules], block);
}

}  // namespace

void* InTaskMemory::operator new(std::size_t size) {  // NOLINT(*-new-delete-overloads)
  if (!is_for_slabs(size)) return ::operator new(size);
  const std::size_t granules = granules_in(size);
  void* const block = thread_caches.by_size[granules].try_take(granules * Slabs::granule);
  return block != nullptr ? block : take_from_slabs(granules);
}

void InTaskMemory::operator delete(void* block, std::size_t size) noexcept {
  if (!is_for_slabs(size)) return ::operator delete(block);
  const std::size_t granules = granules_in(size);
  if (!thread_caches.by_size[granules].try_put(block)) put_to_slabs(block, granules);
}

}  // namespace isopool::detail
