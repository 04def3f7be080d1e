// The kernel's interface to Landlock. The headers of the oldest supported systems do not have it.
#pragma once

#include <cstdint>

namespace isopool::detail::landlock {

inline constexpr long create_ruleset_call = 444;
inline constexpr long add_rule_call = 445;
inline constexpr long restrict_self_call = 446;

inline constexpr unsigned ask_for_version = 1;
inline constexpr int path_beneath_rule = 1;

using Rights = std::uint64_t;
inline constexpr Rights write_file = 1 << 1;
inline constexpr Rights read_file = 1 << 2;
inline constexpr Rights read_folder = 1 << 3;
inline constexpr Rights remove_folder = 1 << 4;
inline constexpr Rights remove_file = 1 << 5;
inline constexpr Rights make_folder = 1 << 7;
inline constexpr Rights make_file = 1 << 8;
inline constexpr Rights move_between_folders = 1 << 13;  // from version 2
inline constexpr Rights truncate_file = 1 << 14;         // from version 3

/// What a ruleset refuses unless a rule allows it.
struct Handled {
  Rights files;
  Rights network;
  Rights scopes;  // signals and abstract sockets
};

[[nodiscard]] constexpr Handled all_of_version(int version) noexcept {
  const int file_rights = version >= 5 ? 16 : version >= 3 ? 15 : version == 2 ? 14 : 13;
  return {(Rights{1} << file_rights) - 1, version >= 4 ? 3U : 0U, version >= 6 ? 3U : 0U};
}

struct [[gnu::packed]] PathRule {
  Rights allowed;
  std::int32_t descriptor;
};

}  // namespace isopool::detail::landlock
