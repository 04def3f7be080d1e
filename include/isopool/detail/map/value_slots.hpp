// Where a batch keeps its items' values. Threads may use different slots at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace isopool::detail {

/// An optional for a value that needs no destructor, and whose owner knows whether it is there.
template <class T>
class BareSlot {
 public:
  BareSlot() noexcept {}  // NOLINT(*-use-equals-default): that would be deleted, or touch the memory

  template <class... Args>
  T& emplace(Args&&... args) {
    return *::new (const_cast<void*>(static_cast<const void*>(std::addressof(value_))))
        T(std::forward<Args>(args)...);
  }
  void reset() noexcept {}
  [[nodiscard]] T& operator*() noexcept { return value_; }

 private:
  union {
    T value_;
  };
};

/// Memory for a batch's values. A few freed blocks are kept, since fresh pages would cost more than a cheap
/// item does. Any thread may call these.
[[nodiscard]] void* allocate_slots(std::size_t bytes, std::size_t alignment);
void free_slots(void* memory, std::size_t bytes, std::size_t alignment) noexcept;

/// Takes its memory at the first use, so that a long map refills what its reader has just freed.
template <class T>
class BareSlots {
 public:
  using value_type = BareSlot<T>;

  explicit BareSlots(std::size_t size) noexcept : size_(size) {}
  BareSlots(const BareSlots&) = delete;
  BareSlots& operator=(const BareSlots&) = delete;
  ~BareSlots() { free_slots(data(), size_ * sizeof(T), alignof(T)); }

  /// Null while no slot has been used.
  [[nodiscard]] BareSlot<T>* data() noexcept {
    return slots_.load(std::memory_order_acquire);  // pairs with the swap in allocate()
  }

  /// Throws std::bad_alloc only while no slot has been used.
  [[nodiscard]] BareSlot<T>& operator[](std::size_t item) {
    BareSlot<T>* const slots = data();
    return (slots != nullptr ? slots : allocate())[item];
  }

 private:
  [[gnu::noinline]] BareSlot<T>* allocate() {
    auto* const fresh = static_cast<BareSlot<T>*>(allocate_slots(size_ * sizeof(T), alignof(T)));
    BareSlot<T>* first = nullptr;
    if (slots_.compare_exchange_strong(first, fresh)) return fresh;
    free_slots(fresh, size_ * sizeof(T), alignof(T));
    return first;
  }

  std::atomic<BareSlot<T>*> slots_ = nullptr;
  std::size_t size_;
};

template <class T>
using ValueSlots =
    std::conditional_t<std::is_trivially_destructible_v<T>, BareSlots<T>, std::vector<std::optional<T>>>;

}  // namespace isopool::detail
