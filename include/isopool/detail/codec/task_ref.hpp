#pragma once

#include <cstdint>

namespace isopool::detail {

/// How a call names its task to a worker, in one word: by the entry's address there if the parent is sure of
/// that, and otherwise by a serial, for which the worker asks the module and offset once.
class TaskRef {
 public:
  TaskRef() = default;
  [[nodiscard]] static TaskRef at_address(std::uintptr_t address) noexcept { return TaskRef(address); }
  [[nodiscard]] static TaskRef by_serial(std::uint64_t serial) noexcept { return TaskRef(serial * 2 + 1); }

  explicit operator bool() const noexcept { return word_ != 0; }
  [[nodiscard]] bool is_address() const noexcept { return word_ % 2 == 0; }  // entries are aligned
  [[nodiscard]] std::uintptr_t address() const noexcept { return word_; }
  [[nodiscard]] std::uint64_t serial() const noexcept { return word_ / 2; }

  friend bool operator==(TaskRef, TaskRef) = default;

 private:
  explicit TaskRef(std::uint64_t word) noexcept : word_(word) {}

  std::uint64_t word_ = 0;
};

}  // namespace isopool::detail
