#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail {

/// Any `void()` callable. Unlike `std::function` it remembers whether that is a task, which can reach
/// workers that were not forked with it in their memory.
class Initializer {
 public:
  Initializer() noexcept = default;
  Initializer(std::nullptr_t) noexcept {}  // NOLINT(*-explicit-*)

  template <class F>
    requires(!std::same_as<std::decay_t<F>, Initializer> && std::invocable<std::decay_t<F>&>)
  Initializer(F&& callable) {  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
    using Callable = std::decay_t<F>;
    Callable body = std::forward<F>(callable);
    if constexpr (std::is_pointer_v<Callable> || std::is_same_v<Callable, std::function<void()>>) {
      if (body == nullptr) return;
    }
    erased_ = std::make_shared<Typed<Callable>>(std::move(body));
  }

  explicit operator bool() const noexcept { return erased_ != nullptr; }
  void operator()() const { erased_->call(); }

  /// Writes the function object and returns its entry, or returns null if this is no task.
  [[nodiscard]] const TaskEntry* encode(Writer& writer) const { return erased_->encode(writer); }

 private:
  struct Erased {
    virtual ~Erased() = default;
    virtual void call() = 0;
    virtual const TaskEntry* encode(Writer& writer) const = 0;
  };

  template <class F>
  struct Typed final : Erased {
    explicit Typed(F&& callable) : body(std::move(callable)) {}

    void call() override { static_cast<void>(std::invoke(body)); }

    const TaskEntry* encode([[maybe_unused]] Writer& writer) const override {
      if constexpr (std::is_pointer_v<F>) {
        return find_task(body);
      } else if constexpr (!std::is_void_v<std::invoke_result_t<F&>>) {
        return nullptr;
      } else if constexpr (StatelessTask<F>) {
        return &object_entry<TaskPlace::alone, F&>;
      } else if constexpr (SurelyCrosses<F> && !(std::is_final_v<F> && traits_of<F>.may_not_compile)) {
        detail::save(writer, body);
        writer.end_value();
        return &object_entry<TaskPlace::alone, F&>;
      } else {
        return nullptr;
      }
    }

    F body;
  };

  std::shared_ptr<Erased> erased_;
};

}  // namespace isopool::detail
