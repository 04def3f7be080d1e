#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/schedule/host_stubs.hpp"

namespace isopool {

template <class Signature>
class HostFunction;

/// A HostFunction lets a task call back into the program. It is a cheap, copyable handle on a callable that
/// stays in the program, and a task gets it as an argument. The callable is destroyed after the last handle
/// in any process.
///
/// Calls run one at a time, on a thread of the task's pool. A task's future is done only after all its calls
/// have returned, so the callable may refer to the local variables of whoever waits for that future.
template <class R, class... Args>
class HostFunction<R(Args...)> {
  static_assert(
      !(detail::Writable<Args> || ...),
      "isopool: a HostFunction cannot take a non-const reference or span, since it would change only "
      "the program's copy; take the value, and return the result");
  static_assert(!std::is_reference_v<R>, "isopool: a HostFunction must return a value, and not a reference");

 public:
  /// Makes a handle that is not `valid()`. Calling it throws InvalidStateError.
  HostFunction() noexcept = default;

  /// Copies or moves the callable, which may capture anything.
  template <class F>
    requires(!std::same_as<std::remove_cvref_t<F>, HostFunction> &&
             std::is_invocable_r_v<R, std::decay_t<F>&, Args...>)
  explicit HostFunction(F&& callable)
      : handle_(Stubs::make_body(std::forward<F>(callable)), typeid(R(Args...))) {}

  /// Returns false if this handle was default-constructed or moved from.
  [[nodiscard]] bool valid() const noexcept { return handle_.valid(); }

  /// Runs the callable in the program, waits, and returns its value or throws its exception. The task's
  /// timeout goes on counting. Throws InvalidStateError outside a task, and Deadlock if the callable is
  /// itself waiting for this task.
  R operator()(Args... args) const {
    return (handle_.is_local() ? &Stubs::call_here : remote_->call)(handle_, std::forward<Args>(args)...);
  }

  /// Makes the same call without waiting for it, and blocks only while the function has a large backlog. The
  /// calls run in order, even if the task then crashes. What the callable throws is printed to standard
  /// error.
  void post(Args... args) const {
    (handle_.is_local() ? &Stubs::post_here : remote_->post)(handle_, std::forward<Args>(args)...);
  }

 private:
  friend struct detail::Codec<HostFunction>;
  friend class boost::serialization::access;
  using Stubs = detail::HostStubs<R, Args...>;

  // Only these two compile the code that serializes a call, so on threads the types need no serialize().
  void save(detail::Writer& writer) const {
    if constexpr (Stubs::can_cross()) handle_.save(writer, &Stubs::serve);
  }
  void load(detail::Reader& reader) {
    if constexpr (Stubs::can_cross()) {
      static constexpr typename Stubs::Remote remote{&Stubs::call_parent, &Stubs::post_to_parent};
      handle_.load(reader, typeid(R(Args...)));
      remote_ = &remote;
    }
  }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    if constexpr (Archive::is_saving::value) {
      save(detail::Writer::behind(&archive));
    } else {
      load(detail::Reader::behind(&archive));
    }
  }

  detail::HostHandle handle_;
  const typename Stubs::Remote* remote_ = nullptr;  // set in a handle that has been loaded
};

template <class R, class... Args>
struct detail::Codec<HostFunction<R(Args...)>> {
  using Parts = TypeList<Stored<R>, Kept<Args>...>;
  using Returned = TypeList<Kept<Args>...>;
  static constexpr Traits traits{.may_run_user_code = true, .hazard = Hazard::handle, .has_way_back = true};

  static void save(Writer& writer, const HostFunction<R(Args...)>& function) { function.save(writer); }
  static void load(Reader& reader, HostFunction<R(Args...)>& function) { function.load(reader); }
};

}  // namespace isopool
