#pragma once

#include <sys/types.h>

#include <vector>

#include "heap/heap.hpp"
#include "os/descriptor.hpp"
#include "sandbox/confinement.hpp"
#include "worker/library_threads.hpp"
#include "worker/messages.hpp"
#include "worker/process_settings.hpp"

namespace isopool::detail {

/// What the fork server holds for all workers of one pool.
struct PoolSetup {
  WorkerSpec spec;
  ProcessSettings settings;
  os::Descriptor socket;
  os::Descriptor directory;
  os::Descriptor wakeup;
  os::Descriptor descriptor_socket;
  Confinement confinement;  // of a sandbox
};

/// What a new child of the fork server needs besides.
struct WorkerSetup {
  WorkerId id;
  std::vector<os::Descriptor> descriptors;  // by StartDescriptor
  os::Descriptor lifeline;                  // a pipe that only the server can write to; may be absent
  pid_t server;
  const os::Credentials& servers_credentials;
  bool may_have_more_rights;  // than those, since the server has changed its own
  const std::vector<int>& read_only_files;
  HeapFile heap_file;
  const LibraryThreads& library_threads;
};

/// Turns that child into a worker. It reports its start, or why it could not start, on the pool's socket, and
/// then closes that. Both arguments must last for good. See `exit_in_order()` for how it ends.
[[noreturn]] void become_worker(PoolSetup& pool, WorkerSetup& own);

}  // namespace isopool::detail
