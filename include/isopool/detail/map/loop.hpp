// A map whose caller waits, and does the same with every value: `for_each`, `reduce` and `fold`.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/map/map_input.hpp"
#include "isopool/options.hpp"

namespace isopool::detail {

/// Gets some items of a batch that have succeeded. For groups it gets each one's last item, in input order.
using LoopSink = std::function<void(Batch& batch, ItemIndex first, ItemIndex end)>;

/// Returns or throws only once no item is running. The sink may be empty, and runs on this thread.
void run_loop(std::shared_ptr<Backend> backend, const MapOptions& options, std::unique_ptr<MapInput> input,
              const LoopSink& sink);

/// The memory that a loop's items, or the task of `run`, write to.
class WrittenMemory {
 public:
  void add(std::span<const std::byte> bytes);
  /// Throws std::invalid_argument if any two overlap, since one write would then replace the other.
  void require_disjoint();

 private:
  std::vector<std::span<const std::byte>> parts_;
};

/// Throws std::invalid_argument if an item would read what another writes, which makes the result a race.
void refuse_shifted_overlap(std::span<const std::byte> written, std::span<const std::byte> read);

/// Throws std::invalid_argument if there are any.
void refuse_retries_in_place(const MapOptions& options);

/// The options of the task that combines so many sums, in a loop that has those options and that deadline.
[[nodiscard]] TaskOptions options_for_combining(const MapOptions& options, std::size_t sums,
                                                Deadline deadline) noexcept;
/// Waits until that task is done. Throws TimeoutError if the loop's deadline has ended it.
void await_combining(FutureCore& task, Deadline deadline);

}  // namespace isopool::detail
