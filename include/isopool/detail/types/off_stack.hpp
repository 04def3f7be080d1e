// Keeps users' large values off the stack, which one image or matrix can overflow.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace isopool::detail {

template <class T>
concept Large = sizeof(T) > std::size_t{4} << 10;

/// Holds a T: in place if it is small, and on the heap if it is large. Its constructor takes a function that
/// returns the value, so that the value is built where it will stay.
template <class T>
class OffStack {
 public:
  OffStack() : value_() {}
  template <std::invocable Make>
  explicit OffStack(Make make) : value_(make()) {}

  [[nodiscard]] T* get() noexcept { return std::addressof(value_); }
  [[nodiscard]] T* operator->() noexcept { return get(); }
  [[nodiscard]] T& operator*() & noexcept { return value_; }
  [[nodiscard]] const T& operator*() const& noexcept { return value_; }
  [[nodiscard]] T&& operator*() && noexcept { return std::move(value_); }

 private:
  T value_;
};

template <Large T>
class OffStack<T> {
 public:
  OffStack() : OffStack([] { return T(); }) {}
  template <std::invocable Make>
  explicit OffStack(Make make) : box_(std::make_unique<Box>(make)) {}

  OffStack(OffStack&&) noexcept = default;
  OffStack& operator=(OffStack&&) noexcept = default;
  OffStack(const OffStack& other)
    requires std::is_copy_constructible_v<T>
      : box_(other.box_ ? std::make_unique<Box>(std::as_const(*other.box_)) : nullptr) {}
  OffStack& operator=(const OffStack& other)
    requires std::is_copy_constructible_v<T>
  {
    box_ = OffStack(other).box_;
    return *this;
  }
  ~OffStack() = default;

  /// Null once this has been moved from.
  [[nodiscard]] T* get() noexcept { return box_ ? std::addressof(box_->value) : nullptr; }
  [[nodiscard]] T* operator->() noexcept { return std::addressof(box_->value); }
  [[nodiscard]] T& operator*() & noexcept { return box_->value; }
  [[nodiscard]] const T& operator*() const& noexcept { return box_->value; }
  [[nodiscard]] T&& operator*() && noexcept { return std::move(box_->value); }

 private:
  struct Box {
    template <std::invocable Make>
    explicit Box(Make& make) : value(make()) {}
    T value;
  };

  std::unique_ptr<Box> box_;
};

/// Memory for a T, which its owner constructs and destroys.
template <class T>
union Uninitialized {
  // NOLINTBEGIN(*-use-equals-default): those would be deleted, or touch the memory
  Uninitialized() noexcept {}
  ~Uninitialized() {}
  // NOLINTEND(*-use-equals-default)

  T value;
};

}  // namespace isopool::detail
