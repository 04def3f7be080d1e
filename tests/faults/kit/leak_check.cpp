#include "kit/leak_check.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "kit/processes.hpp"

namespace faults {
namespace {

bool has_no_pool_thread() {
  return std::ranges::none_of(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& entry) {
    const pid_t thread = std::stoi(entry.path().filename());
    const std::string name = status_field(thread, "Name");
    // ThreadSanitizer's own thread lasts as long as the process.
    return thread != getpid() && name.starts_with("isopool-") && name != "isopool-runtime";
  });
}

}  // namespace

LeakCheck::LeakCheck() : descriptors_(descriptors_of(getpid())) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::string LeakCheck::leaks() const {
  std::string found;
  if (has_children()) found += "a child process\n";
  for (const auto& [descriptor, target] : descriptors_of(getpid())) {
    if (!descriptors_.contains(descriptor)) found += "a descriptor of " + target + '\n';
  }
  for (const Mapping& mapping : own_pool_mappings()) found += "a mapping of " + mapping.name + '\n';
  // The kernel lists a joined thread for a moment longer.
  if (!eventually(has_no_pool_thread)) found += "a thread\n";
  return found;
}

}  // namespace faults
