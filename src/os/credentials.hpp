#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <vector>

namespace isopool::os {

/// Who a thread is to the kernel, and what it may do.
struct Credentials {
  [[nodiscard]] static Credentials of_this_thread();

  /// Whether their holder can take on another user or group.
  [[nodiscard]] bool can_change() const noexcept;

  /// The capabilities that running an ordinary executable would take away.
  [[nodiscard]] std::uint64_t lost_at_exec() const noexcept;
  [[nodiscard]] Credentials with_ambient(std::uint64_t added) const;

  /// Gives them to the calling thread alone, which for good loses what they lack. With `keep_kill` it keeps
  /// the right to kill any process. Returns false, with errno set, if it may not become that user.
  [[nodiscard]] bool adopt(bool keep_kill = false) const;

  friend bool operator==(const Credentials&, const Credentials&) = default;

  std::array<uid_t, 3> user{};  // real, effective and saved
  std::array<gid_t, 3> group{};
  std::vector<gid_t> other_groups;
  std::array<std::uint64_t, 3> capabilities{};  // effective, permitted and inheritable
  std::uint64_t bounding = 0;
  std::uint64_t ambient = 0;
  int secure_bits = 0;  // but for SECBIT_KEEP_CAPS, which no exec passes on
  bool no_new_privileges = false;
};

}  // namespace isopool::os
