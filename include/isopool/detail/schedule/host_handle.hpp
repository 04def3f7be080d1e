// A HostFunction, with its types erased.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <typeinfo>

#include "isopool/detail/codec/task_entry.hpp"
#include "isopool/detail/future/task_memory.hpp"

namespace isopool::detail {

/// Loads the arguments, calls the body, and saves its result unless that is null. The step tells whose fault
/// an exception is.
using ServeHostCall = void (*)(void* body, Reader& arguments, Writer* result, ItemStream::Step& step);

/// The arguments of a call from a thread pool's task, and the place for its result.
class LocalInvocation : public InTaskMemory {
 public:
  LocalInvocation() = default;
  LocalInvocation(const LocalInvocation&) = delete;
  LocalInvocation& operator=(const LocalInvocation&) = delete;
  virtual ~LocalInvocation() = default;

  virtual void run(void* body) = 0;
};

class HostHandle {
 public:
  HostHandle() noexcept = default;
  HostHandle(std::shared_ptr<void> body, const std::type_info& signature);

  [[nodiscard]] bool valid() const noexcept { return function_ != nullptr; }
  /// Whether the body is in this process, and not in its parent. Throws InvalidStateError if this handle can
  /// reach neither.
  [[nodiscard]] bool is_local() const;

  /// Calls a local body through the pool of this thread's task. `bytes` is about what a post holds on to.
  void call_here(std::unique_ptr<LocalInvocation> invocation, bool is_post, std::size_t bytes) const;
  /// Calls the body in the parent. `load_result` is empty for a post.
  void call_parent(const std::function<void(Writer&)>& save_arguments,
                   const std::function<void(Reader&)>& load_result) const;

  void save(Writer& writer, ServeHostCall serve) const;
  void load(Reader& reader, const std::type_info& signature);

 private:
  std::shared_ptr<Extent> function_;
  std::uint32_t epoch_ = 0;  // of the process that made or loaded it
  bool is_local_ = false;
};

}  // namespace isopool::detail
