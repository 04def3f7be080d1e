#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "schedule/post_pacer.hpp"
#include "worker/descriptor_link.hpp"
#include "worker/parent_link.hpp"
#include "worker/remote_heap.hpp"

namespace isopool::detail {

/// A worker's end of calls to host functions. A call is a frame in the worker's ring, and so arrives before
/// the outcome of its item, even if that is a crash. Any thread of a running task may call, one at a time.
class HostLink {
 public:
  HostLink(ParentLink& link, RemoteHeap& heap, DescriptorLink& descriptors) noexcept;

  // For the worker's main thread. Between these two, it too publishes only under the link's `task_mutex`.

  /// An item of that call is about to run.
  void open(Ticket ticket);
  [[nodiscard]] bool is_open() const noexcept { return ticket_.has_value(); }
  /// Waits for the calls of the task's other threads.
  void close() noexcept {
    if (ticket_) close_after_calls();
  }

 private:
  friend class HostHandle;

  struct Outcome {
    bool is_error = false;
    Payload payload{};
  };

  void close_after_calls() noexcept;
  /// Publishes what the writer holds, and waits as long as the kind of call needs.
  [[nodiscard]] Outcome send(std::uint64_t function, Writer& arguments, bool is_post);

  [[nodiscard]] Outcome unpack(const HostReply& reply);

  static constinit inline HostLink* of_this_worker = nullptr;

  ParentLink& link_;
  RemoteHeap& heap_;
  DescriptorLink& descriptors_;
  // The link's `task_mutex` guards these two. Only the main thread changes the first.
  std::optional<Ticket> ticket_;
  PostPacer pacer_;
};

}  // namespace isopool::detail
