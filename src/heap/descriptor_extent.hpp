// A FileDescriptor travels with a payload as an array does: as an extent, which others hold and name. Its
// region has no size, and an offset that no array has.
#pragma once

#include <cstdint>
#include <memory>

#include "heap/heap.hpp"

namespace isopool::detail {

class DescriptorExtent : public Extent {
 public:
  /// Of a descriptor that is open in this process.
  [[nodiscard]] static std::shared_ptr<DescriptorExtent> adopt(os::Descriptor descriptor);
  /// Null unless that is the name of a live one.
  [[nodiscard]] static std::shared_ptr<DescriptorExtent> find(std::uint64_t name);
  [[nodiscard]] static bool are_any_open();

  /// One whose `file` is open in this process. Throws std::system_error.
  [[nodiscard]] virtual std::shared_ptr<Extent> open_here() = 0;

  std::byte* map(bool /*writable*/) final { return nullptr; }
  void park() final {}

 protected:
  DescriptorExtent(HeapFile descriptor, std::uint64_t name) noexcept
      : Extent(std::move(descriptor), {name, 0}, Use::descriptor) {}
};

inline constexpr std::uint64_t first_descriptor_name = std::uint64_t{1} << 63;

inline constexpr const char* descriptors_stay_local =
    "a FileDescriptor cannot be sent to another machine; pass a path or an address, and open it in the task";

/// Where a worker's results send the descriptors that they hold.
class DescriptorSender {
 public:
  /// Returns a hold on the parent's copy. Throws std::system_error or SerializationError.
  [[nodiscard]] virtual std::shared_ptr<Extent> send(const Extent& descriptor) = 0;

 protected:
  ~DescriptorSender() = default;
};

}  // namespace isopool::detail
