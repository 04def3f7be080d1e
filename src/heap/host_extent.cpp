#include "heap/host_extent.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <unordered_map>

namespace isopool::detail {
namespace {

constinit std::atomic<std::uint64_t> next_host_function_name = first_host_function_name;

struct HostExtentList {
  /// It is never destroyed, since a HostFunction may be a static object.
  static HostExtentList& instance() noexcept {
    alignas(HostExtentList) static std::array<std::byte, sizeof(HostExtentList)> storage;
    static HostExtentList& list = *new (storage.data()) HostExtentList;
    return list;
  }
  /// A forked child starts afresh: the lock may be held, and the functions are not its own.
  [[gnu::constructor(101)]] static void set_up() {
    instance();
    ::pthread_atfork(nullptr, nullptr, [] { new (&instance()) HostExtentList; });
  }

  os::Mutex mutex;
  std::unordered_map<std::uint64_t, std::weak_ptr<HostExtent>> by_name ISOPOOL_GUARDED_BY(mutex);
};

}  // namespace

HostExtent::HostExtent() noexcept : Extent(nullptr, {next_host_function_name++, 0}, Use::host_function) {}

HostExtent::~HostExtent() {
  HostExtentList& all = HostExtentList::instance();
  const os::LockGuard lock(all.mutex);
  all.by_name.erase(name());
}

void HostExtent::list(const std::shared_ptr<HostExtent>& function) {
  HostExtentList& all = HostExtentList::instance();
  const os::LockGuard lock(all.mutex);
  all.by_name.emplace(function->name(), function);
}

std::shared_ptr<HostExtent> HostExtent::find(std::uint64_t name) noexcept {
  HostExtentList& all = HostExtentList::instance();
  const os::LockGuard lock(all.mutex);
  const auto found = all.by_name.find(name);
  return found != all.by_name.end() ? found->second.lock() : nullptr;
}

}  // namespace isopool::detail
