#include "heap/descriptor_extent.hpp"

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "os/fork.hpp"

namespace isopool::detail {
namespace {

constinit std::atomic<std::uint64_t> next_descriptor_name = first_descriptor_name;

/// Guarded by the global mutex. Never destroyed, since a FileDescriptor may be a static object.
std::unordered_map<std::uint64_t, std::weak_ptr<DescriptorExtent>>& open_extents() {
  static auto& by_name = *new std::unordered_map<std::uint64_t, std::weak_ptr<DescriptorExtent>>;
  return by_name;
}

class OpenDescriptor final : public DescriptorExtent, public std::enable_shared_from_this<OpenDescriptor> {
 public:
  explicit OpenDescriptor(HeapFile descriptor) noexcept
      : DescriptorExtent(std::move(descriptor), next_descriptor_name++) {}
  ~OpenDescriptor() override {
    const std::lock_guard lock(os::global_mutex());
    open_extents().erase(region.offset);
  }

  std::shared_ptr<Extent> open_here() override { return shared_from_this(); }
};

}  // namespace

std::shared_ptr<DescriptorExtent> DescriptorExtent::adopt(os::Descriptor descriptor) {
  auto extent = std::make_shared<OpenDescriptor>(std::make_shared<os::Descriptor>(std::move(descriptor)));
  const std::lock_guard lock(os::global_mutex());
  open_extents().emplace(extent->region.offset, extent);
  return extent;
}

bool DescriptorExtent::are_any_open() {
  const std::lock_guard lock(os::global_mutex());
  return !open_extents().empty();
}

std::shared_ptr<DescriptorExtent> DescriptorExtent::find(std::uint64_t name) {
  const std::lock_guard lock(os::global_mutex());
  const auto found = open_extents().find(name);
  return found != open_extents().end() ? found->second.lock() : nullptr;
}

}  // namespace isopool::detail
