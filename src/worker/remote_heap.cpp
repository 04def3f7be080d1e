#include "worker/remote_heap.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <new>
#include <string>
#include <thread>

#include "heap/host_extent.hpp"
#include "os/error.hpp"
#include "os/fork.hpp"

namespace isopool::detail {

/// An array has a mapping for each kind of access. Scratch has one, which is writable only while it is
/// being filled: the parent loads from it in place, and it may go to another worker next.
class RemoteHeap::RemoteExtent final : public Extent {
 public:
  RemoteExtent(std::shared_ptr<RemoteHeap> heap, Region place, Use purpose) noexcept
      : Extent(heap->file, place, purpose), heap_(std::move(heap)) {
    if (use == Use::host_function) ++heap_->host_functions_;
  }

  ~RemoteExtent() override {
    if (heap_->is_inherited()) return;
    if (use == Use::host_function) --heap_->host_functions_;
    {
      const std::lock_guard lock(os::global_mutex());
      if (!is_filling_ && readable_) heap_->keep_mapping({region, use, false, std::move(*readable_)});
      if (writable_ && !heap_->reuses_offsets_)
        heap_->keep_mapping({region, use, true, std::move(*writable_)});
      const auto known = heap_->arrays_.find(region.offset);
      if (known != heap_->arrays_.end() && known->second.expired()) heap_->arrays_.erase(known);
    }
    readable_.reset();
    if (is_held) heap_->link_.ask({Request::Kind::release, region});
  }

  std::byte* map(bool writable) override {
    if (use == Use::host_function) return nullptr;
    const std::lock_guard lock(os::global_mutex());
    const bool is_writable_array = writable && use == Use::array;
    std::optional<os::Mapping>& mapping = is_writable_array ? writable_ : readable_;
    if (!mapping) mapping = heap_->take_recent_mapping(region, use, is_writable_array);
    if (!mapping) {
      using InChildren = os::Mapping::InChildren;
      mapping.emplace(heap_->open_file(), region.offset, region.size,
                      is_writable_array ? os::Access::read_write : os::Access::read,
                      use == Use::array ? InChildren::inherited : InChildren::absent);
      is_mapped_afresh = true;
    }
    if (writable && use == Use::scratch) set_filling(true);
    return mapping->data();
  }

  void park() override { set_filling(false); }

  std::atomic<bool> is_held = false;

 private:
  void set_filling(bool is_filling) {
    if (!readable_ || is_filling == is_filling_) return;
    readable_->protect(readable_->data(), region.size,
                       is_filling ? os::Access::read_write : os::Access::read);
    is_filling_ = is_filling;
  }

  std::shared_ptr<RemoteHeap> heap_;
  std::optional<os::Mapping> readable_;
  std::optional<os::Mapping> writable_;
  bool is_filling_ = false;
};

/// It has the name of a region of the program's heap, and the bytes of a copy in the window.
class RemoteHeap::CopiedExtent final : public Extent {
 public:
  CopiedExtent(std::shared_ptr<RemoteHeap> heap, Region name, Use purpose) noexcept
      : Extent(heap->file, name, purpose), heap_(std::move(heap)) {}

  /// The first call must come while the parent lends the original.
  std::byte* map(bool writable) override {
    const std::lock_guard lock(mutex_);
    if (!copy_) copy_ = heap_->obtain({Request::Kind::copy_in, region}, use);
    return copy_->map(writable);
  }
  void park() override {}

 private:
  std::shared_ptr<RemoteHeap> heap_;
  std::mutex mutex_;
  std::shared_ptr<RemoteExtent> copy_;
};

std::shared_ptr<Extent> RemoteHeap::allocate(std::uint64_t size, Use use) {
  return obtain(
      {use == Use::array ? Request::Kind::allocate_array : Request::Kind::allocate_scratch, {0, size}}, use);
}

std::shared_ptr<RemoteHeap::RemoteExtent> RemoteHeap::obtain(const Request& request, Use use) {
  constexpr std::chrono::seconds patience{10};
  Answer answer = link_.ask(request);
  // A window is full of earlier results, which the parent is about to load.
  for (const Deadline end = Clock::now() + patience;
       answer.error == EAGAIN && is_window_ && !has_passed(end);) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    answer = link_.ask(request);
  }
  if (is_window_ && (answer.error == ENOMEM || answer.error == EAGAIN))
    throw std::bad_alloc();  // it is at `memory_limit`
  if (answer.error != 0) {
    throw os::system_error("make " + std::to_string(request.region.size) + " bytes of shared memory",
                           answer.error);
  }
  return hold_once(answer.region, use);
}

void RemoteHeap::detach_arrays(std::span<Attachment> attachments) {
  if (!is_window_) return;
  for (Attachment& attached : attachments) {
    Extent& array = *attached.extent;
    const bool is_unreachable =
        attached.extent.use_count() == 1 && dynamic_cast<RemoteExtent*>(&array) != nullptr;
    if (array.use != Use::array || is_unreachable) continue;
    std::shared_ptr<Extent> copy = allocate(array.region.size, Use::array);
    copy_bytes(copy->map(true), array.map(attached.writable), array.region.size);
    attached.extent = std::move(copy);
  }
}

std::shared_ptr<Extent> RemoteHeap::find_array(Region region) {
  const std::shared_ptr<RemoteExtent> array = adopt(region, Use::array);
  return hold(*array) ? array : nullptr;
}

std::vector<std::shared_ptr<Extent>> RemoteHeap::live_arrays() {
  std::vector<std::shared_ptr<Extent>> arrays;
  const std::lock_guard lock(os::global_mutex());
  arrays.reserve(arrays_.size());
  for (const auto& [offset, known] : arrays_) {
    if (offset >= first_host_function_name) continue;
    if (auto array = known.lock()) arrays.push_back(std::move(array));
  }
  return arrays;
}

void RemoteHeap::recover_file() {
  const std::lock_guard lock(os::global_mutex());
  static_cast<void>(open_file());
}

bool RemoteHeap::has_file() const {
  const std::lock_guard lock(os::global_mutex());
  return descriptor_.is_intact();
}

const os::Descriptor& RemoteHeap::open_file() {
  if (const os::Descriptor* const descriptor = descriptor_.get()) return *descriptor;
  throw os::system_error("use shared memory, since a task has closed its descriptor", EBADF);
}

std::shared_ptr<Extent> RemoteHeap::borrow(Region region, Use use) {
  if (is_window_ && use != Use::host_function)
    return std::make_shared<CopiedExtent>(shared_from_this(), region, use);
  const std::shared_ptr<RemoteExtent> extent = adopt(region, use);
  if (use != Use::scratch) borrowed_.push_back(extent);
  return extent;
}

std::shared_ptr<Extent> RemoteHeap::take_hold(Region region, Use use) {
  if (!is_window_ || use == Use::host_function) return hold_once(region, use);
  return obtain({Request::Kind::copy_in, region}, use);
}

std::shared_ptr<RemoteHeap::RemoteExtent> RemoteHeap::hold_once(Region region, Use use) {
  std::shared_ptr<RemoteExtent> extent = adopt(region, use);
  if (extent->is_held.exchange(true)) link_.ask({Request::Kind::release, region});  // one hold is enough
  return extent;
}

[[gnu::noinline]] void RemoteHeap::hold_borrowed() {
  for (const std::weak_ptr<RemoteExtent>& borrowed : borrowed_) {
    if (const auto array = borrowed.lock(); array && !hold(*array)) ParentLink::give_up();
  }
  borrowed_.clear();
}

std::shared_ptr<RemoteHeap::RemoteExtent> RemoteHeap::adopt(Region region, Use use) {
  if (use == Use::scratch) return std::make_shared<RemoteExtent>(shared_from_this(), region, use);
  const std::lock_guard lock(os::global_mutex());
  std::weak_ptr<RemoteExtent>& known = arrays_[region.offset];
  std::shared_ptr<RemoteExtent> array = known.lock();
  if (!array) known = array = std::make_shared<RemoteExtent>(shared_from_this(), region, use);
  return array;
}

bool RemoteHeap::hold(RemoteExtent& array) {
  if (array.is_held) return true;
  if (link_.ask({Request::Kind::hold_array, array.region}).error != 0) return false;
  if (array.is_held.exchange(true)) link_.ask({Request::Kind::release, array.region});  // two threads asked
  return true;
}

std::optional<os::Mapping> RemoteHeap::take_recent_mapping(Region region, Use use, bool writable) {
  const auto found = std::find_if(recent_.rbegin(), recent_.rend(), [&](const Recent& recent) {
    return recent.region == region && recent.use == use && recent.writable == writable;
  });
  if (found == recent_.rend()) return std::nullopt;
  os::Mapping mapping = std::move(found->mapping);
  recent_.erase(std::prev(found.base()));
  return mapping;
}

void RemoteHeap::keep_mapping(Recent recent) noexcept {
  // Bounded in bytes too, but for the latest few, so that dead mappings do not use up an address space limit.
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 30;
  constexpr std::size_t always_kept = 8;
  try {
    recent_.push_back(std::move(recent));
  } catch (const std::bad_alloc&) {
    return;
  }
  std::uint64_t bytes = 0;
  for (const Recent& kept : recent_) bytes += kept.region.size;
  while (recent_.size() > most_recent || (recent_.size() > always_kept && bytes > most_bytes)) {
    bytes -= recent_.front().region.size;
    recent_.pop_front();
  }
}

}  // namespace isopool::detail
