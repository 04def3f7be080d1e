#pragma once

#include <memory>
#include <span>
#include <vector>

#include "heap/window_set.hpp"
#include "isopool/options.hpp"
#include "os/pipe.hpp"
#include "os/socket.hpp"
#include "process/lent_extent.hpp"
#include "process/server_process.hpp"
#include "worker/messages.hpp"

namespace isopool::detail {

/// One pool's connection to its fork server, with all that the pool's workers are made from.
class ServerSession {
 public:
  /// Forks a server unless the options name one. Throws std::invalid_argument for bad options.
  ServerSession(const PoolOptions& options, int workers, const ProcessSettings& settings,
                std::optional<RankPlace> rank);
  ServerSession(const ServerSession&) = delete;
  ServerSession& operator=(const ServerSession&) = delete;
  /// May wait for the server to end.
  ~ServerSession() { os::stop_sending(socket_); }

  [[nodiscard]] const std::shared_ptr<ServerProcess>& server() const noexcept { return server_; }
  /// Workers write to it to wake the parent.
  [[nodiscard]] const os::Pipe& wakeup() const noexcept { return wakeup_; }
  /// Workers send DescriptorRequests to it.
  [[nodiscard]] const os::Descriptor& descriptor_socket() const noexcept { return descriptor_socket_; }
  /// Carries ServerCommands and ServerEvents.
  [[nodiscard]] const os::Descriptor& socket() const noexcept { return socket_; }

  [[nodiscard]] const WorkerSpec& spec() const noexcept { return spec_; }
  /// These two are for a sandboxed pool. The first is null in any other.
  [[nodiscard]] const std::shared_ptr<WindowSet>& windows() const noexcept { return windows_; }
  [[nodiscard]] const LentList& initializer_loans() const noexcept { return initializer_loans_; }

  [[nodiscard]] os::Transfer send(const ServerCommand& command, os::Blocking blocking,
                                  std::span<const int> descriptors = {}) const noexcept;
  /// The descriptors are by StartDescriptor, without the kept ones. Throws std::system_error. A dead server
  /// shows on the next read instead.
  void start_worker(WorkerId id, std::vector<int> descriptors) const;

 private:
  void list_kept(std::vector<int> numbers);
  void encode_initializer();

  Initializer initializer_;
  WorkerSpec spec_ = WorkerSpec();  // this zeroes its padding too, which workers get to see
  std::shared_ptr<ServerProcess> server_;
  std::vector<os::Descriptor> kept_;  // copies, so that the host may close its own
  Payload initializer_payload_;
  std::shared_ptr<Extent> initializer_call_;
  LentList initializer_loans_;
  std::shared_ptr<WindowSet> windows_;
  os::Pipe wakeup_;
  os::Descriptor descriptor_socket_;
  os::Descriptor socket_;
};

}  // namespace isopool::detail
