#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "heap/descriptor_extent.hpp"
#include "os/guarded_descriptor.hpp"
#include "worker/messages.hpp"
#include "worker/parent_link.hpp"

namespace isopool::detail {

/// Passes descriptors between a worker and the pool's manager. The worker always asks, and waits for the
/// reply, so none is left in flight by a task that is cancelled or dies. Any thread may use it.
class DescriptorLink final : public DescriptorSender {
 public:
  DescriptorLink(os::Descriptor socket, WorkerId id, bool may_send, ParentLink& link) noexcept
      : socket_(std::move(socket)), id_(id), may_send_(may_send), link_(link) {}

  /// False once a task has closed or reused its number. Then all else throws.
  [[nodiscard]] bool is_intact() const noexcept { return socket_.is_intact(); }

  /// One that the parent keeps until the current slice ends. Each load fetches a copy.
  [[nodiscard]] std::shared_ptr<Extent> borrow(std::uint64_t name);
  /// One that the parent has begun to hold for this worker unasked.
  [[nodiscard]] std::shared_ptr<Extent> take_hold(std::uint64_t name);
  std::shared_ptr<Extent> send(const Extent& descriptor) override;
  /// Has the manager read these. Throws std::system_error.
  void send_capture_pipes(int output, int error_output);

 private:
  class ParentsDescriptor;
  struct Answered {
    std::uint64_t name;
    os::Descriptor descriptor;
  };

  Answered ask(DescriptorRequest::Kind kind, std::uint64_t name, std::vector<int> descriptors,
               const char* action);

  const os::GuardedDescriptor socket_;
  const WorkerId id_;
  const bool may_send_;
  ParentLink& link_;
};

}  // namespace isopool::detail
