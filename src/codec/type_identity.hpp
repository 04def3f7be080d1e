// Tells apart private types of one name. Under Clang, libstdc++ takes them for the same type, in
// std::type_info and in `catch`.
#pragma once

#include <string_view>
#include <typeinfo>

namespace isopool::detail {

/// Whether the mangled name involves an unnamed namespace, and so may name another type in another file.
[[nodiscard]] bool is_private_type(std::string_view mangled_name) noexcept;

[[nodiscard]] bool is_same_type(const std::type_info& a, const std::type_info& b) noexcept;

/// For a type that `catch` takes for `base`: whether it really is that class, or derives from it.
[[nodiscard]] bool is_rightly_caught_as(const std::type_info& type, const std::type_info& base) noexcept;

}  // namespace isopool::detail
