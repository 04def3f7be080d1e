#include "heap/owned_heap.hpp"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "os/error.hpp"
#include "os/fork.hpp"

namespace isopool::detail {

class OwnedHeap::OwnedExtent final : public Extent {
 public:
  OwnedExtent(std::shared_ptr<OwnedHeap> heap, Pages pages, Use purpose) noexcept
      : Extent(heap->file, pages.region, purpose),
        heap_(std::move(heap)),
        mapping_(std::move(pages.mapping)) {}
  ~OwnedExtent() override { heap_->release({region, std::move(mapping_)}, use); }

  std::byte* map(bool /*writable*/) override {
    using InChildren = os::Mapping::InChildren;
    const std::lock_guard lock(os::global_mutex());
    if (heap_->capacity_ != 0) {
      if (!heap_->whole_)
        heap_->whole_.emplace(*file, 0, heap_->capacity_, os::Access::read_write, InChildren::absent);
      return heap_->whole_->data() + region.offset;
    }
    if (!mapping_) {
      is_mapped_afresh = true;
      mapping_.emplace(*file, region.offset, region.size, os::Access::read_write,
                       use == Use::array ? InChildren::inherited : InChildren::absent);
    }
    return mapping_->data();
  }

  void park() override {
    if (const os::LockGuard lock(heap_->mutex_); heap_->allocations_.size() <= most_mapped) return;
    const std::lock_guard lock(os::global_mutex());
    mapping_.reset();
  }

 private:
  std::shared_ptr<OwnedHeap> heap_;
  std::optional<os::Mapping> mapping_;
};

OwnedHeap::OwnedHeap() : Heap(std::make_shared<os::Descriptor>(os::create_sparse_file("heap"))) {}

OwnedHeap::OwnedHeap(std::uint64_t capacity)
    : Heap(std::make_shared<os::Descriptor>(os::create_fixed_file("window", capacity))),
      capacity_(capacity),
      file_size_(capacity) {}

std::shared_ptr<Extent> OwnedHeap::allocate(std::uint64_t size, Use use) {
  constexpr std::uint64_t largest = std::uint64_t{1} << 62;  // a worker may ask for anything
  if (size == 0 || size > (capacity_ != 0 ? capacity_ : largest))
    throw os::system_error("make " + std::to_string(size) + " bytes of shared memory", ENOMEM);
  const std::uint64_t granule = use == Use::array ? os::page_size() : os::page_granule;
  size = (size + granule - 1) / granule * granule;
  std::shared_ptr<OwnedExtent> extent;
  std::optional<Pages> pages;
  std::uint64_t dirty = 0;  // bytes at its start that may hold old values
  if (const os::LockGuard lock(mutex_); use == Use::scratch) pages = take_spare(size);
  if (!pages) {
    shed_spare(0);  // so that huge ones never add to the peak
    const os::LockGuard lock(mutex_);
    const std::uint64_t old_end = file_size_;
    pages = Pages{reserve(size), {}};
    if (has_kept_pages_ && use == Use::array)
      dirty = std::min(size, old_end - std::min(old_end, pages->region.offset));
  }
  try {
    extent = std::make_shared<OwnedExtent>(shared_from_this(), std::move(*pages), use);
  } catch (const std::bad_alloc&) {
    discard(pages->region);
    throw;
  }
  if (dirty != 0) std::fill_n(extent->map(true), dirty, std::byte{0});
  const os::LockGuard lock(mutex_);
  if (use == Use::array) allocations_.at(extent->region.offset).array = extent;
  return extent;
}

std::optional<OwnedHeap::Pages> OwnedHeap::take_spare(std::uint64_t size) {
  // The latest is the likeliest to be in a CPU's cache and mapped by a worker.
  const auto fit = std::find_if(spare_.rbegin(), spare_.rend(), [&](const Pages& pages) {
    return size <= pages.region.size && pages.region.size / 2 <= size;
  });
  if (fit == spare_.rend()) return std::nullopt;
  return remove_spare(std::prev(fit.base()));
}

OwnedHeap::Pages OwnedHeap::remove_spare(std::list<Pages>::iterator place) noexcept {
  Pages pages = std::move(*place);
  spare_.erase(place);
  spare_bytes_ -= pages.region.size;
  return pages;
}

Region OwnedHeap::reserve(std::uint64_t size) {
  const std::uint64_t limit = capacity_ != 0 ? capacity_ : os::memory_file_size_limit();
  std::uint64_t offset = first_gap(cursor_, size);
  if (offset + size > limit) {
    for (const Pages& pages : std::exchange(spare_, {})) {
      has_kept_pages_ |= !os::free_pages(*file, pages.region.offset, pages.region.size);
      allocations_.erase(pages.region.offset);
    }
    spare_bytes_ = 0;
    offset = first_gap(0, size);
  }
  if (offset + size > file_size_) {
    if (capacity_ != 0) throw os::system_error("find room in a worker's shared memory", ENOMEM);
    os::grow_memory_file(*file, offset + size);
    file_size_ = offset + size;
  }
  allocations_.emplace(offset, Allocation{size, {}});
  cursor_ = offset + size;
  return {offset, size};
}

std::uint64_t OwnedHeap::first_gap(std::uint64_t from, std::uint64_t size) const {
  for (auto next = allocations_.lower_bound(from); next != allocations_.end() && next->first - from < size;
       ++next) {
    from = next->first + next->second.size;
  }
  return from;
}

void OwnedHeap::release(Pages pages, Use use) noexcept {
  using std::chrono::milliseconds;
  if (is_inherited()) return;
  if (use != Use::scratch) return discard(pages.region);
  // Huge ones stay for about as long as it would take to get fresh ones.
  pages.expiry = Clock::now() + std::max(milliseconds(250), milliseconds(pages.region.size >> 20));
  const Region region = pages.region;
  try {
    const os::LockGuard lock(mutex_);
    spare_.push_back(std::move(pages));
    spare_bytes_ += region.size;
  } catch (const std::bad_alloc&) {
    discard(region);
  }
  shed_spare(2);
}

void OwnedHeap::shed_spare(std::size_t kept_anyway) noexcept {
  for (;;) {
    std::optional<Pages> oldest;
    {
      const os::LockGuard lock(mutex_);
      if (spare_bytes_ <= spare_limit || spare_.size() <= kept_anyway) return;
      oldest = remove_spare(spare_.begin());
    }
    discard(oldest->region);
  }
}

void OwnedHeap::discard(Region region) noexcept {
  const bool is_freed = os::free_pages(*file, region.offset, region.size);  // slow, so outside the lock
  const os::LockGuard lock(mutex_);
  allocations_.erase(region.offset);
  if (is_freed) return;
  has_kept_pages_ = true;
  const auto end_before = [&](auto next) ISOPOOL_REQUIRES(mutex_) {
    return next != allocations_.begin() ? std::prev(next)->first + std::prev(next)->second.size : 0;
  };
  cursor_ = std::min(cursor_, end_before(allocations_.lower_bound(region.offset)));
  const std::uint64_t end = end_before(allocations_.end());
  if (end < file_size_ && os::shrink_memory_file(*file, end)) file_size_ = end;
}

std::shared_ptr<Extent> OwnedHeap::find_array(Region region) {
  const os::LockGuard lock(mutex_);
  const auto found = allocations_.find(region.offset);
  return found != allocations_.end() && found->second.size == region.size ? found->second.array.lock()
                                                                          : nullptr;
}

std::vector<std::shared_ptr<Extent>> OwnedHeap::live_arrays() {
  std::vector<std::shared_ptr<Extent>> arrays;
  {
    const os::LockGuard lock(mutex_);
    arrays.reserve(allocations_.size());
    for (const auto& [offset, allocation] : allocations_) {
      if (auto array = allocation.array.lock()) arrays.push_back(std::move(array));
    }
  }
  std::erase_if(arrays, [](const std::shared_ptr<Extent>& array) { return array->is_for_calls_only.load(); });
  return arrays;
}

Deadline OwnedHeap::trim(Clock::time_point now) {
  std::list<Pages> expired;
  Deadline next = never;
  {
    const os::LockGuard lock(mutex_);
    for (auto place = spare_.begin(); place != spare_.end();) {
      if (place->expiry > now) {
        next = std::min(next, place++->expiry);
      } else {
        spare_bytes_ -= place->region.size;
        expired.splice(expired.end(), spare_, place++);
      }
    }
  }
  for (const Pages& pages : expired) discard(pages.region);
  return next;
}

void OwnedHeap::free_gaps() noexcept {
  trim(never);
  for (std::uint64_t begin = 0; begin < capacity_;) {
    Region next{capacity_, 0};
    {
      const os::LockGuard lock(mutex_);
      if (const auto found = allocations_.lower_bound(begin); found != allocations_.end())
        next = {found->first, found->second.size};
    }
    if (next.offset != begin) os::free_pages(*file, begin, next.offset - begin);
    begin = next.offset + next.size;
  }
}

}  // namespace isopool::detail
