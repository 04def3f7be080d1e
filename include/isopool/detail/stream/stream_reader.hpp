#pragma once

#include <cstddef>
#include <exception>
#include <memory>

#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/schedule/emit_target.hpp"

namespace isopool {
struct StreamOptions;
}

namespace isopool::detail {

class StreamBuffer;

/// What a stream does with its values. A slot is a `std::optional<T>`.
struct StreamType {
  using Object = std::unique_ptr<void, void (*)(void*)>;

  // For values that are encoded.
  void (*load)(void* slot, Reader& reader) = nullptr;
  bool copies_at_once = false;  // see PayloadReader
  // For those that are not.
  Object (*keep)(void* value, bool may_move, std::size_t& bytes) = nullptr;
  void (*take)(void* slot, void* object) = nullptr;
  bool hides_bytes = false;  // `keep` cannot see all that a value owns
};

/// The reading end of a stream, with the type erased. Destroying it stops the task.
class StreamReader {
 public:
  /// Throws std::invalid_argument for a bad option.
  StreamReader(const StreamOptions& options, const StreamType& type);
  StreamReader(StreamReader&&) noexcept;
  StreamReader& operator=(StreamReader other) noexcept;
  ~StreamReader();

  [[nodiscard]] const std::shared_ptr<StreamBuffer>& buffer() const noexcept { return buffer_; }
  /// For a task that runs in this process.
  [[nodiscard]] std::shared_ptr<EmitTarget> target() const noexcept;
  /// Once the task has been submitted.
  void attach(FutureCore& task) noexcept { task_ = &task; }

  struct Read {
    std::exception_ptr error;
    bool is_last = false;  // the task's end, and not a value or the failure to load one
  };
  /// Waits. Fills the slot if there is a value.
  [[nodiscard]] Read read(void* slot);
  /// Does so later, and then settles `future`. Takes over the producer's reference to that, unless it throws.
  void read_later(FutureCore& future, void* slot);

 private:
  StreamBuffer& open_buffer() const;

  std::shared_ptr<StreamBuffer> buffer_;
  boost::intrusive_ptr<FutureCore> task_;
};

}  // namespace isopool::detail
