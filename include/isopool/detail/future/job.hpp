// What the typed front of the library hands to a back end, with the types erased.
#pragma once

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <exception>
#include <memory>

#include "isopool/detail/future/callback.hpp"
#include "isopool/timeout.hpp"

namespace isopool::detail {

class Backend;
struct JobExtras;

struct DeleteExtras {
  void operator()(JobExtras* extras) const noexcept;
};

using ItemIndex = std::uint32_t;

enum class Status : std::uint8_t { pending, running, succeeded, failed, cancelled };

/// Each includes those before it.
enum class Interruption : std::uint8_t { none, cancel, stop, kill };

/// Calls of one task: a single one from `submit`, or a batch of a map's items. A job keeps itself alive from
/// its construction until it is released. Its hook puts it in one of its pool's lists at a time.
class Job
    : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  enum class Stage : std::uint8_t { created, awaiting, binding, enqueued, finished };

  /// The scheduler's record of the job, which the pool's lock guards. It lives here so that a task costs one
  /// allocation.
  struct Scheduling {
    std::uint64_t order = 0;   // how many jobs its pool had before it
    std::uint64_t ticket = 0;  // the Runner's name for the latest slice that it took
    ItemIndex handed_out = 0;
    ItemIndex settled = 0;
    Stage stage = Stage::created;
    bool ends_cancelled = false;
    bool has_host_calls = false;                                  // some item has made one
    std::atomic<Interruption> interruption = Interruption::none;  // a running thread reads it unlocked
  };

  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Makes the ending of some items visible and wakes their readers. Runs no user code, so it may be
  /// called under a lock.
  virtual void publish(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
                       CallbackQueue& to_run) noexcept = 0;

  /// The back end has finished with this job. This may destroy arguments, results and exceptions.
  virtual void release() noexcept = 0;
  /// Releases it only if that is quick and runs no user code.
  [[nodiscard]] virtual bool try_release() noexcept = 0;

  // These are set before the job is enqueued, and constant afterwards.
  Backend* backend = nullptr;                       // it lasts at least until the last item is settled
  std::unique_ptr<JobExtras, DeleteExtras> extras;  // null for a single task with no options

  [[no_unique_address]] Scheduling scheduling;
  ItemIndex size = 1;

 protected:
  Job() = default;
  ~Job() = default;
};

}  // namespace isopool::detail
