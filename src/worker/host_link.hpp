#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>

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

  /// What has been posted to one function since the parent last said that it has room.
  struct Unpaced {
    std::size_t posts = 0;
    std::size_t bytes = 0;
  };
  struct Outcome {
    bool is_error = false;
    Payload payload{};
  };

  void close_after_calls() noexcept;
  /// Publishes what the writer holds, and waits as long as the kind of call needs.
  [[nodiscard]] Outcome send(std::uint64_t function, Writer& arguments, bool is_post);
  [[nodiscard]] bool must_pace(std::uint64_t function, std::size_t bytes);
  [[nodiscard]] Outcome unpack(const HostReply& reply);

  static constinit inline HostLink* of_this_worker = nullptr;

  ParentLink& link_;
  RemoteHeap& heap_;
  DescriptorLink& descriptors_;
  // The link's `task_mutex` guards these two. Only the main thread changes the first.
  std::optional<Ticket> ticket_;
  std::unordered_map<std::uint64_t, Unpaced> unpaced_;
};

}  // namespace isopool::detail
