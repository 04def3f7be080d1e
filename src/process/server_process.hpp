#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "heap/heap.hpp"
#include "isopool/fork_server.hpp"
#include "isopool/sandbox.hpp"
#include "isopool/timeout.hpp"
#include "os/descriptor.hpp"
#include "process/server_code.hpp"
#include "process/spawn.hpp"
#include "worker/messages.hpp"
#include "worker/process_settings.hpp"

namespace isopool::detail {

/// The parent's handle on a fork server. Any thread may use it.
class ServerProcess {
 public:
  /// `start_timeout` limits the static initializers of a spawned one.
  explicit ServerProcess(StartMethod method, Timeout start_timeout = {});
  /// Spawns one for a single sandboxed pool. Throws SandboxUnavailable, or std::system_error for a missing
  /// path.
  ServerProcess(const Sandbox& sandbox, Timeout start_timeout);
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  [[nodiscard]] const std::shared_ptr<Heap>& heap() const noexcept { return heap_; }

  [[nodiscard]] const std::shared_ptr<const ServerCode>& code() const noexcept { return code_; }

  /// A socket for one pool's commands. The server ends that pool's workers when it is closed. They get the
  /// current working directory.
  [[nodiscard]] os::Descriptor open_session(const WorkerSpec& spec, ProcessSettings settings,
                                            const os::Descriptor& wakeup,
                                            const os::Descriptor& descriptor_socket);
  /// For a server that no longer answers. Does nothing if it has ended.
  void kill() const noexcept;
  /// If the server is dying, waits until it is gone, and so until its workers have been killed.
  void await_death() noexcept;

 private:
  struct Sandboxing;

  void start_by_fork();
  void start_by_spawn(const os::Descriptor& heap_file, Timeout start_timeout,
                      const ServerSurroundings* surroundings = nullptr);
  void fork_server();
  [[nodiscard]] std::optional<ServerEvent::Kind> await_start(std::chrono::milliseconds patience,
                                                             std::chrono::milliseconds patience_for_locks);
  void reap() const noexcept;

  std::uint32_t epoch_;
  std::shared_ptr<Heap> heap_;
  std::vector<std::shared_ptr<Extent>> inherited_arrays_;  // workers can reach them without asking
  std::shared_ptr<const ServerCode> code_;
  std::unique_ptr<Sandboxing> sandboxing_;  // null unless it serves a sandbox
  os::Descriptor control_;
  pid_t pid_ = -1;
  std::once_flag reaped_;
};

struct ForkServerAccess {
  /// Throws InvalidStateError for one that started nothing.
  static const std::shared_ptr<ServerProcess>& process_of(const ForkServer& server);
  [[nodiscard]] static ForkServer handle_for(std::shared_ptr<ServerProcess> process) noexcept {
    return ForkServer(std::move(process));
  }
};

}  // namespace isopool::detail
