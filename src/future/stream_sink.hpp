#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>

#include "isopool/detail/future/job.hpp"

namespace isopool::detail {

class Payload;

/// How far the task of a stream may go. Both limits count from its start, and only rise.
struct StreamFlow {
  /// What `emit` does at a limit. It only rises too.
  enum class Mode : std::uint8_t {
    wait,
    refuse,  // and so cuts the stream short
    closed,  // it sends nothing more, whatever the limits
  };

  [[nodiscard]] bool has_room(std::uint64_t values_so_far, std::uint64_t bytes_so_far) const noexcept {
    return values_so_far < values && bytes_so_far < bytes;
  }
  void raise_to(const StreamFlow& other) noexcept {
    *this = {std::max(values, other.values), std::max(bytes, other.bytes), std::max(mode, other.mode)};
  }

  std::uint64_t values = 0;
  std::uint64_t bytes = 0;
  Mode mode = Mode::wait;
};

/// The task of a stream tells its pool that it waits in `emit` only after this long, since most such waits
/// are short.
inline constexpr std::chrono::milliseconds emit_patience{10};

/// Where a pool leaves what the task of a stream has emitted. All of it is called under the pool's lock.
class StreamSink {
 public:
  virtual void add(Payload value) noexcept = 0;
  /// In place of a value. No more are taken.
  virtual void fail(const std::exception_ptr& error) noexcept = 0;
  /// The task waits for room, and has emitted that much.
  virtual void note_full(const StreamFlow& /*emitted*/) noexcept {}
  /// Returns the thread that last read the stream, or else made it.
  [[nodiscard]] virtual std::thread::id reader() const noexcept { return {}; }
  /// Call this after some calls of `add` and `fail`.
  virtual void flush(CallbackQueue& to_run) noexcept = 0;
  /// Comes last, once the task's future is done.
  virtual void end(const std::exception_ptr& error, CallbackQueue& to_run) noexcept = 0;

 protected:
  ~StreamSink() = default;
};

/// What the reader gets of a stream that its pool has cut short.
[[nodiscard]] std::exception_ptr stream_cut_short() noexcept;

}  // namespace isopool::detail
