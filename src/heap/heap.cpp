#include "heap/heap.hpp"

#include <mutex>

#include "heap/owned_heap.hpp"
#include "os/fork.hpp"

namespace isopool::detail {
namespace {

/// Never destroyed, since arrays and pools may be static objects themselves.
std::weak_ptr<Heap>& current_heap() {
  static auto& heap = *new std::weak_ptr<Heap>;
  return heap;
}

}  // namespace

Extent::~Extent() {
  for (const std::weak_ptr<ReleaseListener>& known : listeners_) {
    if (const std::shared_ptr<ReleaseListener> listener = known.lock()) listener->note_release(region);
  }
}

void Extent::tell_of_release(const std::weak_ptr<ReleaseListener>& listener) {
  const os::LockGuard lock(listeners_mutex_);
  std::erase_if(listeners_, [&](const std::weak_ptr<ReleaseListener>& known) {
    return known.expired() || (!known.owner_before(listener) && !listener.owner_before(known));
  });
  listeners_.push_back(listener);
}

Heap::Heap(HeapFile heap_file) noexcept : file(std::move(heap_file)), epoch_(os::process_epoch()) {}

bool Heap::is_inherited() const noexcept { return epoch_ != os::process_epoch(); }

std::shared_ptr<Heap> Heap::current() {
  const std::lock_guard lock(os::global_mutex());
  std::shared_ptr<Heap> heap = current_heap().lock();
  if (!heap || heap->is_inherited()) current_heap() = heap = std::make_shared<OwnedHeap>();
  return heap;
}

void Heap::make_current(const std::shared_ptr<Heap>& heap) {
  const std::lock_guard lock(os::global_mutex());
  current_heap() = heap;
}

}  // namespace isopool::detail
