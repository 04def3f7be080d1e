// The typed ends of a call to a HostFunction: from a thread, from a worker process, and in the program.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/load_result.hpp"
#include "isopool/detail/codec/sandbox_refusal.hpp"
#include "isopool/detail/codec/save_argument.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/future/store_result.hpp"
#include "isopool/detail/schedule/host_handle.hpp"

namespace isopool::detail {

/// About how much memory a value holds. It counts the elements of a container, but not what those point to.
template <class T>
[[nodiscard]] std::size_t approximate_size([[maybe_unused]] const T& value) {
  if constexpr (std::ranges::sized_range<const T>) {
    return sizeof(T) + std::ranges::size(value) * sizeof(std::ranges::range_value_t<const T>);
  } else if constexpr (is_instance_of<T, std::optional>) {
    return value ? detail::approximate_size(*value) : sizeof(T);
  } else {
    return sizeof(T);
  }
}

template <class R, class... Args>
class HostStubs {
 public:
  struct Remote {
    R (*call)(const HostHandle&, Args&&...);
    void (*post)(const HostHandle&, Args&&...);
  };

  /// If not, compiling this fails with the reason.
  static consteval bool can_cross() { return signature_can_cross<std::remove_cv_t<R>, Args...>(); }

  template <class F>
  [[nodiscard]] static std::shared_ptr<void> make_body(F&& callable) {
    return std::shared_ptr<Body>(
        std::make_shared<BodyOf<std::decay_t<F>>>(std::in_place, std::forward<F>(callable)));
  }

  static R call_here(const HostHandle& handle, Args&&... args) {
    ResultSlot result;
    handle.call_here(std::make_unique<Waiting>(result, std::forward<Args>(args)...), /*is_post=*/false, 0);
    return static_cast<R>(std::move(**result));
  }

  static void post_here(const HostHandle& handle, Args&&... args) {
    auto posted = std::make_unique<Posted>(std::forward<Args>(args)...);
    const std::size_t bytes = std::apply(
        [](const auto&... kept) { return (std::size_t{0} + ... + detail::approximate_size(kept)); },
        posted->arguments);
    handle.call_here(std::move(posted), /*is_post=*/true, bytes);
  }

  static R call_parent(const HostHandle& handle, Args&&... args) {
    ResultSlot result;
    const auto save = [&](Writer& writer) { save_arguments(writer, args...); };
    handle.call_parent(std::cref(save),
                       [&](Reader& reader) { detail::load_result<Result>(*result, reader); });
    return static_cast<R>(std::move(**result));
  }

  static void post_to_parent(const HostHandle& handle, Args&&... args) {
    const auto save = [&](Writer& writer) { save_arguments(writer, args...); };
    handle.call_parent(std::cref(save), nullptr);
  }

  static void serve(void* body, Reader& arguments, Writer* writer, ItemStream::Step& step) {
    // No submit can see a function that travels inside a type with its own serialize().
    constexpr SandboxRefusal refusal = detail::refusal_to_return(TypeList<Kept<Args>...>());
    if (refusal.hazard != Hazard::none && arguments.is_sandboxed()) refuse_in_sandbox(refusal);
    auto call = [&](Passed<Args>... args) {
      step = ItemStream::Step::running;
      ResultSlot result;
      invoke(body, result, std::forward<Passed<Args>>(args)...);
      step = ItemStream::Step::saving;
      if constexpr (!std::is_void_v<R>) {
        if (writer != nullptr) detail::save_result(*writer, **result);
      }
    };
    Arguments<Args...>::load_and(arguments, {}, call);
  }

 private:
  using Result = std::remove_cv_t<R>;
  using ResultSlot = OffStack<std::optional<Stored<Result>>>;

  class Body {
   public:
    virtual Result operator()(Args&&... args) = 0;

   protected:
    ~Body() = default;
  };

  template <class F>
  struct BodyOf final : Body {
    template <class Given>
    BodyOf(std::in_place_t /*tag*/, Given&& given) : callable(std::forward<Given>(given)) {}
    Result operator()(Args&&... args) override {
      return static_cast<Result>(std::invoke(callable, std::forward<Args>(args)...));
    }

    F callable;
  };

  static void invoke(void* body, ResultSlot& result, Args&&... args) {
    detail::store_result<Result>(*result, *static_cast<Body*>(body), std::forward<Args>(args)...);
  }

  /// Its caller waits, so it only refers to the arguments.
  struct Waiting final : LocalInvocation {
    explicit Waiting(ResultSlot& slot, Args&&... args)
        : result(slot), arguments(std::forward<Args>(args)...) {}
    void run(void* body) override {
      std::apply([&](auto&... argument) { invoke(body, result, static_cast<Args&&>(argument)...); },
                 arguments);
    }

    ResultSlot& result;
    std::tuple<Args&&...> arguments;
  };

  struct Posted final : LocalInvocation {
    explicit Posted(Args&&... args)
        : arguments(detail::keep_as<std::remove_cvref_t<Args>>(std::forward<Args>(args))...) {}
    void run(void* body) override {
      ResultSlot unused;
      std::apply(
          [&](auto&... kept) { invoke(body, unused, Keeping<std::remove_cvref_t<Args>>::pass(kept)...); },
          arguments);
    }

    std::tuple<Kept<Args>...> arguments;
  };

  static void save_arguments([[maybe_unused]] Writer& writer, const std::remove_reference_t<Args>&... args) {
    (detail::prepare_boost_for(args), ...);
    (detail::save_argument(writer, detail::unwrap_whole(args)), ...);
  }
};

}  // namespace isopool::detail
