#include "isopool/detail/codec/payload.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "heap/heap.hpp"
#include "os/glibc.hpp"

namespace isopool::detail {

[[gnu::noinline]] void copy_in_steps(std::byte* to, const void* from, std::size_t size) noexcept {
  std::size_t step = copy_step(size);
  asm("" : "+r"(step));  // knowing a bound, g++ would itself use `rep movs`
  for (std::size_t done = 0; done < size; done += step)
    std::memcpy(to + done, static_cast<const std::byte*>(from) + done, std::min(step, size - done));
}

Payload::Payload(Bytes bytes, std::vector<Attachment> attachments) : size_(bytes.size()) {
  if (size_ > small_.size()) heap_ = std::make_unique_for_overwrite<std::byte[]>(size_);
  copy_bytes(heap_ ? heap_.get() : small_.data(), bytes.data(), size_);
  if (!attachments.empty()) shared_ = std::make_unique<Shared>(nullptr, std::move(attachments));
}

Payload::Payload(std::shared_ptr<Extent> extent, std::size_t size, std::vector<Attachment> attachments)
    : size_(size), shared_(std::make_unique<Shared>(std::move(extent), std::move(attachments))) {}

Payload::Shared::Shared(std::shared_ptr<Extent> outside, std::vector<Attachment> listed) noexcept
    : extent(std::move(outside)), attachments(std::move(listed)) {}

Payload::Shared::~Shared() = default;

Bytes Payload::bytes() const {
  if (Extent* const outside = extent()) return {outside->map(false), size_};
  return {heap_ ? heap_.get() : small_.data(), size_};
}

std::shared_ptr<Extent> Payload::share_extent() const noexcept { return shared_ ? shared_->extent : nullptr; }

std::span<const Attachment> Payload::attachments() const noexcept {
  return shared_ ? shared_->attachments : std::span<const Attachment>();
}

bool Payload::has_bytes_of(const Payload& other) const { return std::ranges::equal(bytes(), other.bytes()); }

void prepare_to_fill(void* memory, std::size_t size) noexcept {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (size < 2 * huge_page || std::align(huge_page, huge_page, memory, size) == nullptr) return;
  ::madvise(memory, size / huge_page * huge_page, MADV_HUGEPAGE);
}

}  // namespace isopool::detail
