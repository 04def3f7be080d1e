#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "isopool/detail/codec/actor_self.hpp"
#include "isopool/detail/schedule/emit_target.hpp"

namespace isopool::detail {

class HostCallable;
class LocalInvocation;

[[noreturn]] void throw_host_call_outside_task();

/// What `this_task` answers on the thread that made this object, for as long as it lives.
class TaskContext {
 public:
  TaskContext(const TaskContext&) = delete;
  TaskContext& operator=(const TaskContext&) = delete;

  [[nodiscard]] virtual bool stop_requested() const noexcept = 0;

  /// Zero between tasks.
  [[nodiscard]] virtual std::uint64_t tag() const noexcept = 0;
  /// As in HostHandle. Only a thread pool's task can reach a callable of its own process.
  virtual void call_host(HostCallable& function, std::unique_ptr<LocalInvocation> invocation, bool is_post,
                         std::size_t bytes);

  /// As `open_emit_target`. Only a worker process loads an Emitter.
  [[nodiscard]] virtual std::shared_ptr<EmitTarget> open_emitter(SaveValue /*save*/) { throw_emitter_sent(); }

  /// Throws InvalidStateError outside a task or an initializer.
  [[nodiscard]] static TaskContext& current();
  /// Returns null there instead.
  [[nodiscard]] static TaskContext* find() noexcept;

  /// Negative in an actor's worker, or a spare one. Changed only by the initializer of a pool that is part of
  /// a larger one.
  int worker_index;
  const std::uint64_t worker_serial;
  /// Set by an actor's first task. The worker runs the actor's calls from inside it.
  std::unique_ptr<ActorFactory> actor_factory;
  void* actor = nullptr;

 protected:
  TaskContext(int index, std::uint64_t serial) noexcept;
  ~TaskContext();

  /// Constructs the actor, calls `serve`, and destroys the actor. Throws what the constructor throws.
  void run_as_actor(const std::function<void()>& serve);

 private:
  TaskContext* const outer_;  // that of a task which waits on the same thread
};

}  // namespace isopool::detail
