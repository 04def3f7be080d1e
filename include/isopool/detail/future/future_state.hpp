// The state that a future shares with its producer.
//
//   pending ──► running ──► succeeded | failed | cancelled ──► (value taken)
//      └─────────────────────►
//
// Until the status is final, the value and the error belong to the producer; the store of the final
// status releases them to all readers. The lists of waiters and callbacks are guarded by a lock bit in
// the same word. The future of a pool's task stays `pending` here while it runs: only the pool knows
// exactly when a task has started, so those questions go to the pool.
#pragma once

#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "isopool/detail/future/callback.hpp"
#include "isopool/detail/future/job.hpp"
#include "isopool/detail/future/promise_trace.hpp"
#include "isopool/detail/future/task_memory.hpp"
#include "isopool/task_report.hpp"
#include "isopool/timeout.hpp"

namespace isopool::detail {

class InputLinks;
class CompletionListener;

/// Ties one waiter to one future. The waiter owns it.
struct WaiterLink {
  CompletionListener* waiter = nullptr;  // null in a Loan
  WaiterLink* next = nullptr;
  WaiterLink** pointer_to_this = nullptr;
  std::uint64_t waiters_made = 0;  // in the whole program, when it was attached
};

/// Says that tasks have yet to read a future's value. A future has one at most, in its list of waiters.
class Loan : public WaiterLink, public std::enable_shared_from_this<Loan> {
 public:
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  virtual ~Loan() = default;

  /// Returns a copy of the value, or null if the tasks no longer need the value itself.
  [[nodiscard]] virtual std::shared_ptr<void> prepare_take() = 0;
};

/// What a future waits for, if that is not just its pool.
struct Origin {
  PromiseTrace unset_promise;
  /// The source of a step of `then`, or the task of a stream. It lasts while the future is pending.
  FutureCore* source = nullptr;
  std::atomic<Callback*> step = nullptr;  // among the callbacks of that source
  std::shared_ptr<InputLinks> inputs;     // of `when_all` or `after`
};

class FutureCore {
 public:
  FutureCore(const FutureCore&) = delete;
  FutureCore& operator=(const FutureCore&) = delete;

  [[nodiscard]] Status status() const noexcept { return status_in(state_.load(std::memory_order_acquire)); }
  [[nodiscard]] bool is_settled() const noexcept { return status() > Status::running; }
  /// As `is_settled()`, but throws InvalidStateError where the answer could never change.
  [[nodiscard]] bool done() const { return is_settled() || (check_process(), false); }
  /// Whether this is a forked child's copy.
  [[nodiscard]] bool is_inherited() const noexcept;
  [[nodiscard]] bool running();
  bool interrupt(Interruption how);

  /// Waits for the value, or throws what stands in its place.
  void await_value(Timeout timeout) {
    const std::uint32_t state = state_.load(std::memory_order_acquire);
    if (status_in(state) != Status::succeeded || (state & taken) != 0) await_value_slowly(timeout);
  }
  /// The same for a task that may be using the caller's data. It is not running when this throws.
  void await_value_or_end_task();
  [[nodiscard]] std::exception_ptr await_exception(Timeout timeout);
  [[nodiscard]] const TaskReport& await_report(Timeout timeout);
  /// Call this only once the status is final.
  [[nodiscard]] const std::exception_ptr& error() const noexcept { return error_; }
  /// Throws InvalidStateError for all callers but the first. Returns a copy to take in place of the value, if
  /// tasks still need that.
  [[nodiscard]] std::shared_ptr<void> mark_taken();
  [[nodiscard]] bool is_taken() const noexcept {
    return (state_.load(std::memory_order_relaxed) & taken) != 0;
  }
  /// Returns the future's loan, which is `fresh` if it had none. A loan detaches itself.
  [[nodiscard]] std::shared_ptr<Loan> lend(const std::shared_ptr<Loan>& fresh) noexcept;
  [[nodiscard]] bool has_one_reader() const noexcept {
    return (references_.load(std::memory_order_acquire) & ~producer) == 1;
  }

  /// Runs the callback at once if the future is done.
  void add_callback(std::unique_ptr<Callback> callback);
  /// The same for one that completes `next`, which has an Origin, and that keeps both futures alive.
  void add_step(FutureCore& next, std::unique_ptr<Callback> callback);
  /// Makes it urgent, or with `keeps_order` only if it then overtakes no other of this future. If the future
  /// is done, the callback goes to `to_run`.
  void add_urgent_callback(std::unique_ptr<Callback> callback, bool keeps_order,
                           CallbackQueue& to_run) noexcept;
  /// Gives back a callback that was added. Returns null if the future is done, and so runs it or has.
  [[nodiscard]] std::unique_ptr<Callback> remove_callback(Callback* callback) noexcept;

  enum class Attachment : std::uint8_t { duplicate, done, waiting };
  /// A link stays attached, to a done future too, until it is detached.
  Attachment attach(WaiterLink& link);
  void detach(WaiterLink& link) noexcept;

  /// A producer that is no pool calls this to win the race with `cancel()`. Returns false if it has lost.
  [[nodiscard]] bool try_start() noexcept;
  /// Cancels the future of such a producer unless it has started, and says whether it is cancelled. By way of
  /// `running`, a `cancel()` in between would answer no.
  bool try_cancel(CallbackQueue& to_run) noexcept;
  /// The caller has won the right to end this future, and keeps it alive during the call.
  void settle(Status ending, const std::exception_ptr& error, CallbackQueue& to_run) noexcept;

  /// Null unless this is the future of a pool's task.
  [[nodiscard]] virtual Job* job() noexcept { return nullptr; }
  /// Returns the pool of an unfinished task, and otherwise null.
  [[nodiscard]] std::shared_ptr<Backend> pool() noexcept;
  /// Null for a plain task. It is set up before the future is handed out.
  [[nodiscard]] virtual Origin* origin() noexcept { return nullptr; }
  [[nodiscard]] PromiseTrace unset_promise() noexcept;
  /// Returns the futures that this one still waits for.
  [[nodiscard]] std::vector<boost::intrusive_ptr<FutureCore>> inputs();

  friend void intrusive_ptr_add_ref(FutureCore* core) noexcept {
    core->references_.fetch_add(1, std::memory_order_relaxed);
  }
  friend void intrusive_ptr_release(FutureCore* core) noexcept { core->drop(1); }

  /// Producers hold a reference that counts apart, since they never read the value.
  void release_producer() noexcept { drop(producer); }

 protected:
  /// Starts with the producer's reference and one reader's.
  FutureCore() noexcept;
  virtual ~FutureCore() = default;

  /// As `release_producer()`, unless that would destroy the future.
  [[nodiscard]] bool try_leave_to_readers() noexcept {
    if (references_.fetch_sub(producer, std::memory_order_acq_rel) != producer) return true;
    references_.store(producer, std::memory_order_relaxed);  // nobody else can reach it
    return false;
  }

 private:
  static constexpr std::uint32_t producer = 1U << 31;

  // Bit 0 of the state is Wait::sleeper.
  static constexpr std::uint32_t locked = 2;
  static constexpr std::uint32_t taken = 4;
  static constexpr unsigned status_shift = 3;
  static constexpr std::uint32_t status_mask = 7U << status_shift;
  static constexpr std::uint32_t was_locked = 64;  // without this, it has no waiter and no callback
  static constexpr unsigned epoch_shift = 8;

  static Status status_in(std::uint32_t state) noexcept {
    return static_cast<Status>((state & status_mask) >> status_shift);
  }

  void drop(std::uint32_t reference) noexcept;
  [[nodiscard]] boost::intrusive_ptr<FutureCore> source() noexcept;
  /// These two need the lock.
  void link(WaiterLink& link) noexcept;
  [[nodiscard]] std::shared_ptr<Loan> find_loan() const noexcept;
  void check_process() const;
  void await_settled(Timeout timeout);
  void await_done(Timeout timeout);
  void await_value_slowly(Timeout timeout);
  Status lock() noexcept;
  void unlock(Status status) noexcept;
  void settle_and_unlock(Status ending, CallbackQueue& to_run) noexcept;

  std::atomic<std::uint32_t> references_ = producer + 1;
  std::atomic<std::uint32_t> state_;
  WaiterLink* waiters_ = nullptr;
  CallbackQueue callbacks_;
  std::exception_ptr error_;
};

using CoreRef = boost::intrusive_ptr<FutureCore>;

[[noreturn]] void throw_taken();

/// What is stored for a result of type T.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
class FutureState : public FutureCore {
 public:
  std::optional<Stored<T>> value;
};

/// A future that a promise or other futures complete.
template <class T>
class DerivedState : public FutureState<T> {
 public:
  Origin* origin() noexcept final { return &origin_; }

 private:
  Origin origin_;
};

/// The producer's hold on a future that no pool completes.
struct ReleaseProducer {
  void operator()(FutureCore* core) const noexcept { core->release_producer(); }
};
template <class T>
using Producer = std::unique_ptr<FutureState<T>, ReleaseProducer>;

/// The future of a submitted task, and its job, in one allocation.
template <class T, class JobKind>
class TaskState : public FutureState<T>, public JobKind, public InTaskMemory {
 public:
  Job* job() noexcept final { return this; }
  void publish(ItemIndex /*first*/, ItemIndex /*count*/, Status ending, const std::exception_ptr& error,
               CallbackQueue& to_run) noexcept final {
    this->settle(ending, error, to_run);
  }

 protected:
  /// Gives up the job's reference to the future, unless that would destroy something of the user's.
  [[nodiscard]] bool try_release_future(bool is_value_harmless) noexcept {
    if (!is_value_harmless || this->extras || this->error()) return this->try_leave_to_readers();
    this->release_producer();
    return true;
  }
};

}  // namespace isopool::detail
