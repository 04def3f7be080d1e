#pragma once

#include <array>
#include <cstdint>
#include <ios>
#include <vector>

#include "channel/item_mark.hpp"
#include "channel/mailbox.hpp"
#include "os/guarded_descriptor.hpp"
#include "worker/descriptor_link.hpp"

namespace isopool::detail {

/// Points descriptors 1 and 2 at pipes that the parent reads, so that what is in them outlives this process.
/// The pipes are made at the first use, and serve all later tasks.
class OutputCapture {
 public:
  OutputCapture(DescriptorLink& link, const WorkerMailbox& mailbox) noexcept
      : link_(link), mailbox_(mailbox) {}

  /// False once a task has closed or reused one of its descriptors. Nothing else may be called then, but
  /// `written()` and `end()`.
  [[nodiscard]] bool is_intact() const noexcept;

  /// Comes before a slice. Throws std::system_error.
  void begin();
  /// Comes before each item, since the one before may have moved the streams.
  void redirect() noexcept;
  /// How many bytes have ever gone into each pipe.
  [[nodiscard]] PerStream<std::uint64_t> written() const noexcept;
  /// Gives the streams back.
  void end() noexcept;

 private:
  using Held = os::GuardedDescriptor;

  void make_pipes();
  void give_back_copies();

  DescriptorLink& link_;
  const WorkerMailbox& mailbox_;
  PerStream<Held> pipes_;
  PerStream<Held> originals_;  // during a slice; empty for a stream that was closed
  PerStream<bool> closes_on_exec_{};
  PerStream<std::vector<int>> copies_;  // between slices: the descriptors that tasks have made of a pipe
  std::array<std::ios_base::fmtflags, 4> unitbuf_{};
};

}  // namespace isopool::detail
