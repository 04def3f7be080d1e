// What a pool and its fork server say to each other.
//
// The server has one control socket, on which it reports that it is up and then receives a session for each
// pool. On the session's socket, the pool sends ServerCommands and reads ServerEvents.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "heap/heap.hpp"
#include "isopool/timeout.hpp"
#include "os/socket.hpp"
#include "os/usage.hpp"

namespace isopool::detail {

class Initializer;

/// The descriptors that open a session, in this order. The file has a WorkerSpec, then ProcessSettings, then
/// a sandbox's filter.
enum SessionDescriptor : std::uint8_t {
  session_socket,
  settings_file,
  working_directory,
  wakeup_pipe,
  descriptor_socket,  // on which workers send DescriptorRequests
  session_descriptor_count,
  landlock_ruleset = session_descriptor_count,  // only for a sandbox
};

/// The descriptors that come with a command to start a worker, in this order. An actor or a sandboxed worker
/// takes its calls from a queue of its own, and for any other worker the two queues are one.
enum StartDescriptor : std::uint8_t {
  mailbox_file,
  queue_file,
  own_queue_file,
  first_kept,
  // A sandboxed worker keeps none of the program's, and has these in their place.
  window_file = first_kept,
  own_descriptor_socket,
  sandboxed_descriptor_count
};

inline constexpr std::size_t most_kept_descriptors = 250;
static_assert(first_kept + most_kept_descriptors <= os::descriptors_per_message);

struct KeptDescriptor {
  int number = -1;
  int closes_on_exec = 0;  // no `bool`, whose padding would carry stray bytes of the program
};

/// Where a pool stands among those of an MPI job.
struct RankPlace {
  int rank = 0;
  int ranks = 1;
  int cpus = 1;  // its share of those on its host

  /// One that no other rank gives.
  [[nodiscard]] std::uint64_t spread(std::uint64_t serial) const noexcept {
    return serial * static_cast<std::uint64_t>(ranks) + static_cast<std::uint64_t>(rank);
  }
};

/// What all workers of a pool have in common.
struct WorkerSpec {
  std::size_t max_tasks = 0;
  std::size_t memory_limit = 0;  // zero for none
  std::size_t stack_size = 0;
  Timeout idle_timeout;
  std::optional<RankPlace> rank;
  int library_threads = 1;
  bool has_chosen_library_threads = false;  // that is the user's `threads_per_worker`, and not a default
  bool is_sandboxed = false;

  /// The initializer is an object that the server inherited, or a call record in the heap, or absent.
  const Initializer* initializer = nullptr;
  Region initializer_call;

  /// Numbers that the pool holds in the host. With its own two pipes and socket there, a worker cannot
  /// mistake them for descriptors that the host opened later.
  std::array<int, 3> held_numbers{};
  std::size_t kept_count = 0;
  std::array<KeptDescriptor, most_kept_descriptors> kept{};
};

/// Names a worker, so that no pid is ever signalled after its reuse.
struct WorkerId {
  /// The index of a worker that has a queue to itself, as an actor's has.
  static constexpr int dedicated = -1;

  [[nodiscard]] bool is_dedicated() const noexcept { return index == dedicated; }

  int index = 0;
  std::uint64_t serial = 0;
  bool is_spare = false;  // its index is beyond the pool's size, and tasks do not see it

  friend bool operator==(const WorkerId&, const WorkerId&) = default;
};

/// From a worker to the manager. Its first descriptor is a socket for the reply. A sandboxed worker sends
/// none: it has a socket of its own, which tells who asks and carries the reply.
struct DescriptorRequest {
  enum class Kind : std::uint8_t {
    capture,  // the reply is to bring the write ends of two capture pipes
    keep,     // a descriptor follows, for the parent to name and the worker to hold
    fetch,    // the reply is to bring the one with that name
  };

  Kind kind{};
  std::uint64_t worker = 0;  // its serial
  std::uint64_t name = 0;
};

struct DescriptorReply {
  std::int64_t error = 0;  // as wide as the name, since padding would carry stray bytes of the program
  std::uint64_t name = 0;
};

/// The fork server sends this to a worker's main thread, to have it record its stack and end. By default it
/// does nothing, and debuggers pass it on.
inline constexpr int trace_signal = SIGURG;

struct ServerCommand {
  enum class Kind : std::uint8_t {
    start,
    kill,
    trace_and_kill,     // the worker gets a moment to record its stack
    ask_if_deadlocked,  // it ends itself if it is
    close,              // all workers have been asked to exit, and those that are stopped must be continued
  };

  Kind kind{};
  WorkerId worker{};
  bool samples_memory = false;  // before a kill
};

/// Where a start failed.
enum class StartStep : std::uint8_t { process, stack, user, directory, descriptors, memory_limit, sandbox };

struct ServerEvent {
  enum class Kind : std::uint8_t {
    started,
    not_started,   // `code` is an errno; a death may follow
    died,          // `code` is a wait status; all that the worker started has been killed too
    taking_locks,  // only from the server as it starts, before and after it tries the locks of the runtime
    locks_taken,
  };

  Kind kind{};
  WorkerId worker{};
  pid_t pid = 0;
  int code = 0;
  StartStep step = StartStep::process;
  os::Usage usage{};             // at a death: of the worker and the children that it waited for
  std::size_t peak_at_kill = 0;  // of the worker alone, if that was sampled
};

}  // namespace isopool::detail
