// A HostFunction travels with a payload as an array does: as an extent, which workers hold and name. Its
// region has no size, and an offset that no array or descriptor has.
#pragma once

#include <cstdint>
#include <memory>

#include "heap/descriptor_extent.hpp"
#include "heap/heap.hpp"

namespace isopool::detail {

/// A function that this process's workers can call.
class HostExtent : public Extent {
 public:
  ~HostExtent() override;

  /// Lets `find()` give it. The caller may hold a pool's lock for both.
  static void list(const std::shared_ptr<HostExtent>& function);
  /// Null unless that is the name of a live one.
  [[nodiscard]] static std::shared_ptr<HostExtent> find(std::uint64_t name) noexcept;

  [[nodiscard]] std::uint64_t name() const noexcept { return region.offset; }

  std::byte* map(bool /*writable*/) final { return nullptr; }
  void park() final {}

 protected:
  HostExtent() noexcept;
};

inline constexpr std::uint64_t first_host_function_name = first_descriptor_name / 2;

/// Returns what kind of attachment has that region.
[[nodiscard]] constexpr Use use_named_by(Region region) noexcept {
  if (region.size != 0) return Use::array;
  return region.offset >= first_descriptor_name ? Use::descriptor : Use::host_function;
}

}  // namespace isopool::detail
