#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace faults {

// Polls, for the few facts that come with no event, such as the state of someone else's child.
bool eventually(const std::function<bool()>& holds, std::chrono::seconds limit = std::chrono::seconds(10));

// A field of /proc/PID/status; empty once the process has been reaped.
std::string status_field(pid_t pid, const std::string& name);
std::size_t status_bytes(pid_t pid, const std::string& name);
pid_t parent_of(pid_t pid);
bool is_asleep(pid_t pid);
bool is_gone(pid_t pid);

bool has_children();

// Each open descriptor, with what it refers to.
std::map<int, std::string> descriptors_of(pid_t pid);

struct Mapping {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::string permissions;
  std::string name;
};
std::vector<Mapping> own_mappings();
std::vector<Mapping> own_pool_mappings();

// Sends SIGKILL and waits for the death. Does nothing and returns false unless `pid` is a live worker of one
// of this process's pools, so a stale pid never hits a stranger.
bool kill_worker(pid_t pid);

// Confines the calling thread, and all that it starts, to `count` of its CPUs.
void keep_cpus(int count);

}  // namespace faults
