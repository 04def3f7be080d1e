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

/// A cheap, copyable handle on an object that lives in a worker of its own. Any thread may use it. Calls run
/// one at a time and in order. After the last copy has gone they finish, and the object is destroyed.
template <class T>
class Actor {
 public:
  /// Not `valid()`: using it throws InvalidStateError.
  Actor() noexcept = default;

  [[nodiscard]] bool valid() const noexcept { return handle_ != nullptr; }
  /// Of the construction. It fails with the constructor's own exception.
  [[nodiscard]] Future<void> ready() const { return handle().ready; }
  /// Whether it is not known to be lost or to have ended.
  [[nodiscard]] bool alive() const { return handle().is_alive(); }

  /// Runs `task(object, args...)` there. If the actor is lost, the future fails with ActorLost. Throws what
  /// `submit` does, and SerializationError for a call that cannot cross to the actor's process.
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

  /// The same for `object.Member(args...)`. TaskOptions may come first.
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

  /// As `call(task, args...).take()`, with the writing back of a pool's `run`.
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

  /// As a pool's `stream`, for a task whose Emitter follows the object. Later calls wait for its end.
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
