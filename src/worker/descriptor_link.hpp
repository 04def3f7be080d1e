#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <mutex>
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
  DescriptorLink(os::Descriptor socket, WorkerId id, const WorkerSpec& spec, ParentLink& link) noexcept
      : socket_(std::move(socket)), id_(id), spec_(spec), link_(link) {}

  /// False once a task has closed or reused its number. Then all else throws.
  [[nodiscard]] bool is_intact() const noexcept { return socket_.is_intact(); }

  /// One that the parent keeps until the current slice ends. Each load fetches a copy.
  [[nodiscard]] std::shared_ptr<Extent> borrow(std::uint64_t name);
  /// One that the parent has begun to hold for this worker unasked.
  [[nodiscard]] std::shared_ptr<Extent> take_hold(std::uint64_t name);
  std::shared_ptr<Extent> send(const Extent& descriptor) override;
  /// Returns the write ends of pipes that the manager reads. Throws std::system_error.
  [[nodiscard]] PerStream<os::Descriptor> open_capture_pipes();

 private:
  class ParentsDescriptor;
  struct Answered {
    // A manager that had no descriptor for the socket only closes that.
    DescriptorReply reply{.error = EMFILE};
    std::vector<os::Descriptor> descriptors{};
  };

  /// Throws std::system_error unless the reply brings the descriptors that are `expected`.
  Answered ask(DescriptorRequest::Kind kind, std::uint64_t name, std::vector<int> descriptors,
               std::size_t expected, const char* action);

  const os::GuardedDescriptor socket_;
  std::mutex asking_;  // on a socket of its own, one request at a time
  const WorkerId id_;
  const WorkerSpec& spec_;
  ParentLink& link_;
};

}  // namespace isopool::detail
