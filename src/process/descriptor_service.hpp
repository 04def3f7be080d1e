#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "os/event_set.hpp"
#include "process/output_watcher.hpp"

namespace isopool::detail {

/// Answers the workers' DescriptorRequests, and never blocks. Only the manager uses it.
class DescriptorService {
 public:
  DescriptorService(Scheduler& scheduler, Supervisor& supervisor, Collector& collector, OutputWatcher& output,
                    os::EventSet& events) noexcept
      : scheduler_(scheduler),
        supervisor_(supervisor),
        collector_(collector),
        output_(output),
        events_(events) {}

  /// Serves one request from the socket that workers share, if there is one. False once none can ever come.
  [[nodiscard]] bool serve(const os::Descriptor& socket) noexcept ISOPOOL_UNLOCKED;

  /// A sandboxed worker has a socket to itself, which tells who asks. This adds one end to the events, and
  /// returns the worker's. Throws std::system_error.
  [[nodiscard]] os::Descriptor open_socket_for(WorkerId id);
  /// For an event. False unless the descriptor is one of those sockets.
  [[nodiscard]] bool try_serve_sandboxed(int descriptor) noexcept ISOPOOL_UNLOCKED;

 private:
  struct OwnSocket {
    WorkerId worker;
    os::Descriptor socket;
  };
  /// A reply, and the descriptors that go with it.
  struct Response {
    DescriptorReply reply{};
    std::vector<std::shared_ptr<const os::Descriptor>> descriptors{};
  };

  /// `given` is the descriptor that has come with the request, if any has.
  void answer(const DescriptorRequest& request, os::Descriptor given,
              const os::Descriptor& socket) noexcept ISOPOOL_UNLOCKED;
  // Each throws std::system_error.
  [[nodiscard]] Response open_capture_pipes(WorkerId id) ISOPOOL_UNLOCKED;
  [[nodiscard]] Response keep(WorkerId id, os::Descriptor given) ISOPOOL_UNLOCKED;
  [[nodiscard]] Response fetch(WorkerId id, std::uint64_t name) ISOPOOL_UNLOCKED;

  Scheduler& scheduler_;
  Supervisor& supervisor_;
  Collector& collector_;
  OutputWatcher& output_;
  os::EventSet& events_;
  std::map<int, OwnSocket> own_sockets_;  // by descriptor, until the worker's end is closed
};

}  // namespace isopool::detail
