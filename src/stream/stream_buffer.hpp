#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "future/event_count.hpp"
#include "future/job_extras.hpp"
#include "isopool/detail/stream/stream_reader.hpp"
#include "os/mutex.hpp"

namespace isopool::detail {

/// The unread values of a stream, for all kinds of pool. The reader swaps out all that has come, and loads it
/// on its own thread. As it reads, it raises the task's StreamFlow through the pool.
class StreamBuffer final : public StreamSink, public EmitTarget {
 public:
  StreamBuffer(const StreamType& type, std::optional<std::size_t> buffer_size) noexcept;

  /// Comes before the task is enqueued. The task owns this object, so the pool's calls find it alive.
  [[nodiscard]] StreamFlow bind(FutureCore& task) noexcept;

  void add(Payload value) noexcept override;
  void fail(const std::exception_ptr& error) noexcept override;
  std::thread::id reader() const noexcept override { return reader_.load(std::memory_order_relaxed); }
  void flush(CallbackQueue& to_run) noexcept override;
  void end(const std::exception_ptr& error, CallbackQueue& to_run) noexcept override;

  // For a task in this process.

  bool emit(void* value, bool may_move) override;
  void allow(const StreamFlow& flow) noexcept;
  /// Past this, it waits no longer.
  void set_time_limit(Deadline limit) noexcept;

  // For the reader, which keeps the task alive. As those of StreamReader.

  [[nodiscard]] StreamReader::Read read(void* slot);
  void read_later(FutureCore& future, void* slot);
  void close() noexcept;

 private:
  struct Value {
    Payload payload;
    StreamType::Object object{nullptr, nullptr};
    std::size_t bytes = 0;
  };
  struct Request {
    std::unique_ptr<FutureCore, ReleaseProducer> future;
    void* slot;
  };

  /// Hands the values that were added to the reader.
  void take_added() noexcept ISOPOOL_REQUIRES(mutex_);
  [[nodiscard]] bool await_room();
  /// Settles the requests that can be, in order.
  void serve(CallbackQueue& to_run) noexcept;
  void serve_later(CallbackQueue& to_run) noexcept ISOPOOL_REQUIRES(mutex_);
  void discard(CallbackQueue& to_run) noexcept;
  void send_flow() noexcept;

  // These need `reading_mutex_`.
  [[nodiscard]] bool can_read() noexcept;
  [[nodiscard]] StreamReader::Read take(void* slot) noexcept;
  void serve_locked(CallbackQueue& to_run) noexcept;

  const StreamType& type_;
  const StreamFlow capacity_;
  FutureCore* task_ = nullptr;
  std::size_t result_limit_ = 0;  // kept here, since values may be read after their pool has gone
  std::atomic<std::thread::id> reader_ = std::this_thread::get_id();

  /// The pool's lock guards this, so that many values share one turn at `mutex_`.
  std::vector<Value> added_;

  os::Mutex mutex_;
  std::vector<Value> incoming_ ISOPOOL_GUARDED_BY(mutex_);
  std::exception_ptr error_ ISOPOOL_GUARDED_BY(mutex_);  // follows the values
  bool has_ended_ ISOPOOL_GUARDED_BY(mutex_) = false;
  bool is_closed_ ISOPOOL_GUARDED_BY(mutex_) = false;
  bool has_requests_ ISOPOOL_GUARDED_BY(mutex_) = false;  // and nobody is yet to serve them
  StreamFlow allowed_ ISOPOOL_GUARDED_BY(mutex_);         // these three are for a task in this process
  StreamFlow emitted_ ISOPOOL_GUARDED_BY(mutex_);
  Deadline time_limit_ ISOPOOL_GUARDED_BY(mutex_) = never;
  EventCount arrived_;
  EventCount allowed_more_;

  os::Mutex reading_mutex_;  // before `mutex_`; held while a value is loaded, and never for the pool's lock
  std::vector<Value> reading_;
  std::size_t position_ = 0;
  std::deque<Request> requests_;
  StreamFlow read_;
  StreamFlow granted_;  // `read_`, as the pool last heard of it
  std::atomic<bool> has_flow_to_send_ = false;
};

/// Null unless the job is a stream's. Only for a job that the user has submitted.
[[nodiscard]] inline StreamBuffer* buffer_of(const Job& job) noexcept {
  return static_cast<StreamBuffer*>(stream_of(job));
}

}  // namespace isopool::detail
