#include "sandbox/hard_limits.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "os/error.hpp"
#include "os/own_memory.hpp"
#include "os/sanitizers.hpp"

namespace isopool::detail {
namespace {

/// A worker lifts its soft limit by this much to report that a task has hit it.
constexpr rlim_t room_to_report = rlim_t{64} << 20;
/// Libraries, mapped files and malloc's arenas take addresses without being data. An arena takes 64 MiB.
constexpr rlim_t spare_addresses = rlim_t{512} << 20;
constexpr int most_arenas = 4;
/// The kernel's memory behind pipes and queued signals counts towards no other limit.
constexpr rlim_t most_open_descriptors = 1024;
constexpr rlim_t most_queued_signals = 1024;

void lower_limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
  if (::setrlimit(resource, &limit) != 0) throw os::system_error("set its hard limits");
}

}  // namespace

void limit_malloc_arenas() noexcept { ::mallopt(M_ARENA_MAX, most_arenas); }

void set_hard_limits(std::size_t memory_limit) {
  const rlim_t allowance = std::min<rlim_t>(memory_limit, RLIM_INFINITY / 4);  // so that no sum overflows
  const os::OwnMemory used = os::own_memory();
  lower_limit(RLIMIT_DATA, used.data + allowance + room_to_report);
  // RLIMIT_DATA misses shared mappings, stacks, and pages that are made read-only once they are filled. The
  // second allowance is for the window. A sanitizer needs addresses of its own for all of that.
  if (!os::has_address_sanitizer() && !os::has_thread_sanitizer())
    lower_limit(RLIMIT_AS, used.addresses + 2 * allowance + spare_addresses);
  lower_limit(RLIMIT_NOFILE, most_open_descriptors);
  lower_limit(RLIMIT_SIGPENDING, most_queued_signals);
  lower_limit(RLIMIT_CORE, 0);
}

}  // namespace isopool::detail
