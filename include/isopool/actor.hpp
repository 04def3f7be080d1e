#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/actor_tasks.hpp"
#include "isopool/detail/process/wire_call.hpp"
#include "isopool/detail/run_call.hpp"
#include "isopool/detail/schedule/actor_handle.hpp"
#include "isopool/detail/submitter.hpp"
#include "isopool/detail/thread/local_call.hpp"

namespace isopool {

namespace detail {
template <class Calls>
class BasicExecutor;
}

/// An Actor is a cheap, copyable handle on an object that lives in a worker of its own. Any thread may use
/// it. Calls run one at a time and in order. After the last handle has gone, the queued calls finish and the
/// object is destroyed.
template <class T>
class Actor {
 public:
  /// Makes a handle that is not `valid()`. Its other members throw InvalidStateError.
  Actor() noexcept = default;

  /// Returns false if this handle was default-constructed or moved from.
  [[nodiscard]] bool valid() const noexcept { return handle_ != nullptr; }
  /// Returns a future of the construction, which fails with the constructor's own exception.
  [[nodiscard]] Future<void> ready() const { return handle().ready; }
  /// Returns true until the actor is known to be lost or to have ended.
  [[nodiscard]] bool alive() const { return handle().is_alive(); }

  /// Queues `task(object, args...)` in the actor's worker and returns its future, which fails with ActorLost
  /// if the actor is lost. Throws what `submit` throws, and SerializationError if the actor is in a process
  /// and the call cannot be serialized.
  template <detail::NotOptions F, class... Args>
  auto call(F&& task, Args&&... args) const {
    return call(TaskOptions{}, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto call(const TaskOptions& options, F&& task, Args&&... args) const {
    return send<F>(task, [&](auto submitter) {
      return submitter.submit(options, std::forward<F>(task), detail::ActorSelf<T>(),
                              std::forward<Args>(args)...);
    });
  }

  /// Queues `object.Member(args...)` in the same way, as in `actor.call<&T::member>(args...)`.
  template <auto Member, detail::NotOptions... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto call(Args&&... args) const {
    return call(detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  template <auto Member, class... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto call(const TaskOptions& options, Args&&... args) const {
    return call(options, detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  /// Runs a task or a member and waits for its value, like `call(...).take()`. As with a pool's `run`, a
  /// parameter of type `T&` or `std::span<T>` changes the caller's argument.
  template <detail::NotOptions F, class... Args>
  auto run(F&& task, Args&&... args) const {
    return run(TaskOptions{}, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto run(const TaskOptions& options, F&& task, Args&&... args) const {
    return send<F>(task, [&](auto submitter) {
      return detail::run_task(submitter, options, std::forward<F>(task), detail::ActorSelf<T>(),
                              std::forward<Args>(args)...);
    });
  }

  template <auto Member, detail::NotOptions... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto run(Args&&... args) const {
    return run(detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  template <auto Member, class... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto run(const TaskOptions& options, Args&&... args) const {
    return run(options, detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  /// Runs `task(object, emitter, args...)` or `object.Member(emitter, args...)`, and returns a Stream of what
  /// it emits. Later calls wait until that stream has ended.
  template <detail::NotOptions F, class... Args>
  auto stream(F&& task, Args&&... args) const {
    return stream(StreamOptions{}, std::forward<F>(task), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  auto stream(const StreamOptions& options, F&& task, Args&&... args) const {
    return send<F>(task, [&](auto submitter) {
      return submitter.stream(options, std::forward<F>(task), std::tuple(detail::ActorSelf<T>()),
                              std::forward<Args>(args)...);
    });
  }

  template <auto Member, detail::NotOptions... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto stream(Args&&... args) const {
    return stream(detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  template <auto Member, class... Args>
    requires std::is_member_function_pointer_v<decltype(Member)>
  auto stream(const StreamOptions& options, Args&&... args) const {
    return stream(options, detail::MemberCall<Member>(), std::forward<Args>(args)...);
  }

  /// Actors are equal if they are copies of one another.
  friend bool operator==(const Actor&, const Actor&) noexcept = default;

 private:
  template <class>
  friend class detail::BasicExecutor;

  explicit Actor(std::shared_ptr<const detail::ActorHandle> handle) noexcept : handle_(std::move(handle)) {}

  [[nodiscard]] const detail::ActorHandle& handle() const {
    if (!handle_) detail::throw_invalid_actor();
    return *handle_;
  }

  /// The type does not say which kind of pool it is in, so a call is compiled for both.
  template <class F, class Submit>
  auto send(const std::remove_reference_t<F>& task, Submit submit) const {
    static_assert(!std::is_member_pointer_v<std::decay_t<F>>,
                  "isopool: name a member as in actor.call<&T::member>(args...)");
    static_assert(
        detail::takes_actor<std::decay_t<F>, T>,
        "isopool: a task that is called on an actor must take the actor's own type first, as T& or const T&");
    const detail::ActorHandle& own = handle();
    const detail::JobRole role{.lane = own.lane};
    const detail::Submitter<detail::LocalCalls> local(own.backend, own.is_static, &role);
    const detail::Submitter<detail::IfItCrosses<detail::WireCalls<true>>> remote(own.backend, own.is_static,
                                                                                 &role);
    if (!own.encodes) return submit(local);
    if constexpr (std::same_as<decltype(submit(local)), decltype(submit(remote))>) {
      return submit(remote);
    } else {
      detail::throw_cannot_cross(detail::TaskName::of(task));
    }
  }

  std::shared_ptr<const detail::ActorHandle> handle_;
};

}  // namespace isopool
