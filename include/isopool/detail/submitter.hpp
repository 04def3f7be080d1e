// The way from a task and its arguments to a job in a back end, for pools and actors alike.
#pragma once

#include <concepts>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/sandbox_refusal.hpp"
#include "isopool/detail/codec/task_name.hpp"
#include "isopool/detail/dependent_call.hpp"
#include "isopool/detail/future/backend.hpp"
#include "isopool/detail/stream/stream_type.hpp"
#include "isopool/future.hpp"
#include "isopool/options.hpp"

namespace isopool::detail {

template <class F>
concept NotOptions = !OneOf<std::remove_cvref_t<F>, TaskOptions, MapOptions, StreamOptions>;

/// Stands for the options of a call that has none, so that it need not look at them.
inline constexpr TaskOptions no_options;

/// What a job is besides a task.
struct JobRole {
  std::shared_ptr<Lane> lane{};  // an actor's
  bool sets_up_lane = false;
  std::shared_ptr<StreamBuffer> stream{};
  bool yields_to_shutdown = false;           // it is a step of `then`
  const TaskEntry* combines_with = nullptr;  // it combines the sums of a `reduce` by calling that task
};

/// Throws std::invalid_argument if the task's options do not go with the role.
void apply_role(FutureCore& task, const JobRole& role);

/// For a job whose own task only calls that one.
void name_job_after(Job& job, const TaskEntry& task);

/// With these, a call that cannot cross is no compile error, and gives a `CannotCross`.
template <class Calls>
struct IfItCrosses : Calls {};
struct CannotCross {};
[[noreturn]] void throw_cannot_cross(TaskName name);

/// `Calls` says how a task and its arguments become a job. A misuse fails one static_assert in
/// `is_valid()`, and nothing behind that is instantiated, which keeps the error short.
template <class Calls>
class Submitter {
 public:
  template <class F, class... Args>
  using CallFor = typename Calls::template Call<std::decay_t<F>, Args...>;

  /// The role is null for a plain task. All must outlive this.
  Submitter(const std::shared_ptr<Backend>& backend, bool pool_is_static,
            const JobRole* role = nullptr) noexcept
      : backend_(backend), is_static_(pool_is_static), role_(role) {}

  [[nodiscard]] bool is_sandboxed() const noexcept { return backend_->is_sandboxed(); }

  template <class F, class... Args>
  auto submit(const TaskOptions& options, F&& task, Args&&... args) const {
    if constexpr (HasAfter<Args...>) {
      std::vector<FutureCore*> inputs;
      (detail::list_input(inputs, args), ...);
      return std::apply(
          [&]<class... Given>(Given&&... given) {
            return this->submit_awaiting(inputs, options, std::forward<F>(task),
                                         std::forward<Given>(given)...);
          },
          std::tuple_cat(detail::unless_void(std::forward<Args>(args))...));
    } else {
      // With no room by its deadline it needs none, since it fails at once. A construction never waits.
      const bool may_wait = role_ == nullptr || !role_->sets_up_lane;
      Reservation room(*backend_, 1, may_wait ? options.deadline.value_or(never) : at_once,
                       role_ != nullptr ? role_->lane.get() : nullptr);
      return submit_into(room, options, std::forward<F>(task), std::forward<Args>(args)...);
    }
  }

  template <class F, class... Args>
  auto submit_into(Reservation& room, const TaskOptions& options, F&& task, Args&&... args) const {
    using TypedCall = CallFor<F, Args...>;
    if constexpr (is_refused<TypedCall>()) {
      return CannotCross();
    } else {
      Future<typename TypedCall::Result> future;
      if constexpr (TypedCall::is_valid()) {
        OwnedJob owner;
        auto& job = make_job<TypedCall>(owner, future, options, task);
        const std::exception_ptr failure = job.bind(std::forward<F>(task), std::forward<Args>(args)...);
        room.enqueue(std::move(owner), failure);
      }
      return future;
    }
  }

  /// The Emitter goes after the `leading` arguments.
  template <class F, class... Leading, class... Args>
  auto stream(const StreamOptions& options, F&& task, [[maybe_unused]] std::tuple<Leading...> leading,
              Args&&... args) const {
    using T = typename Emitted<std::decay_t<F>, sizeof...(Leading)>::type;
    static_assert(!std::is_void_v<T>,
                  "isopool: the task of a stream must take an isopool::Emitter<T> first, or after the actor, "
                  "by value or const reference and with no auto; put any StreamOptions before the task");
    if constexpr (!std::is_void_v<T>) {
      const auto start = [&](const Submitter& submitter, Emitter<T> emitter) {
        return submitter.submit(options.task, std::forward<F>(task), Leading()..., std::move(emitter),
                                std::forward<Args>(args)...);
      };
      using Started = std::invoke_result_t<decltype(start), const Submitter&, Emitter<T>>;
      if constexpr (std::same_as<Started, Future<void>>) {
        StreamReader reader(options, stream_type<T, Calls::encodes>);
        const JobRole role{.lane = role_ != nullptr ? role_->lane : nullptr, .stream = reader.buffer()};
        Future<void> future =
            start({backend_, is_static_, &role}, Emitter<T>(Calls::encodes ? nullptr : reader.target()));
        reader.attach(FutureAccess::state(future));
        return Stream<T>(std::move(reader), std::move(future));
      } else {
        static_assert(std::same_as<Started, CannotCross>,
                      "isopool: the task of a stream must return void; emit its last value too");
        return CannotCross();
      }
    }
  }

 private:
  /// Returns the job that it has put in `owner`. An owner of the job's own type would be compiled for each
  /// kind of call.
  template <class TypedCall, class F>
  auto& make_job(OwnedJob& owner, Future<typename TypedCall::Result>& future, const TaskOptions& options,
                 F& task) const {
    if constexpr (Calls::encodes) detail::check_sandbox<TypedCall>(*backend_);
    auto& job = *new typename TypedCall::Single(task);
    owner.reset(&job);
    future = FutureAccess::adopt<typename TypedCall::Result>(&job);
    job.backend = backend_.get();
    if (&options != &no_options || backend_->wants_reports()) apply_options(job, options, TaskName::of(task));
    if (role_ != nullptr) apply_role(job, *role_);
    if constexpr (Calls::encodes && RunTask<F> && std::is_pointer_v<typename NamedAs<F>::type>)
      name_job_after(job, task.named_task());
    if constexpr (TypedCall::loads_from_archive) {
      if (is_static_) job.exit_delay.begin();
    }
    return job;
  }

  template <class TypedCall>
  static consteval bool is_refused() {
    if constexpr (is_instance_of<Calls, IfItCrosses>) {
      return !TypedCall::can_cross();
    } else {
      return false;
    }
  }

  template <class F, class... Args>
  auto submit_awaiting(const std::vector<FutureCore*>& inputs, const TaskOptions& options, F&& task,
                       Args&&... args) const {
    using TypedCall = DependentCallFor<Calls, std::decay_t<F>, Args...>;
    if constexpr (is_refused<TypedCall>()) {
      return CannotCross();
    } else {
      Future<typename TypedCall::Result> future;
      if constexpr (TypedCall::is_valid()) {
        OwnedJob owner;
        auto& job = make_job<TypedCall>(owner, future, options, task);
        job.hold(std::forward<F>(task), std::forward<Args>(args)...);
        job.await(job, inputs, role_ != nullptr && role_->yields_to_shutdown);
        [[maybe_unused]] const Job* accepted = owner.release();
      }
      return future;
    }
  }

  const std::shared_ptr<Backend>& backend_;
  bool is_static_;
  const JobRole* role_;
};

}  // namespace isopool::detail
