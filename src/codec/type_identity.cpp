#include "codec/type_identity.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <span>

namespace isopool::detail {

bool is_private_type(std::string_view mangled_name) noexcept {
  return mangled_name.find("_GLOBAL__N_") != std::string_view::npos;
}

// Each library may have its own type_info for a type that they share, but a private type has only one.
bool is_same_type(const std::type_info& a, const std::type_info& b) noexcept {
  return &a == &b || (a == b && !is_private_type(a.name()));
}

bool is_rightly_caught_as(const std::type_info& type, const std::type_info& base) noexcept {
  if (&type == &base || !is_private_type(base.name())) return true;
#ifdef __GLIBCXX__
  if (const auto* const single = dynamic_cast<const abi::__si_class_type_info*>(&type)) {
    return is_rightly_caught_as(*single->__base_type, base);
  }
  const auto* const several = dynamic_cast<const abi::__vmi_class_type_info*>(&type);
  return several != nullptr &&
         std::ranges::any_of(std::span(+several->__base_info, several->__base_count),
                             [&](const auto& one) { return is_rightly_caught_as(*one.__base_type, base); });
#else
  return true;  // libc++abi compares addresses
#endif
}

}  // namespace isopool::detail
