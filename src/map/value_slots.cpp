#include "isopool/detail/map/value_slots.hpp"

#include <array>
#include <new>

namespace isopool::detail {
namespace {

/// A full chunk of results of one word each.
constexpr std::size_t slot_block_size = std::size_t{64} << 10;
constexpr std::size_t slot_block_alignment = 64;

/// As many as are in flight on two workers. They take no lock that a fork could leave held.
constinit std::array<std::atomic<void*>, 32> spare_slot_blocks{};

constexpr bool fits_a_block(std::size_t bytes, std::size_t alignment) noexcept {
  return bytes > slot_block_size / 8 && bytes <= slot_block_size && alignment <= slot_block_alignment;
}

}  // namespace

void* allocate_slots(std::size_t bytes, std::size_t alignment) {
  if (!fits_a_block(bytes, alignment)) return ::operator new(bytes, std::align_val_t{alignment});
  for (std::atomic<void*>& spare : spare_slot_blocks) {
    if (spare.load(std::memory_order_relaxed) == nullptr) continue;
    if (void* const block = spare.exchange(nullptr)) return block;
  }
  return ::operator new(slot_block_size, std::align_val_t{slot_block_alignment});
}

void free_slots(void* memory, std::size_t bytes, std::size_t alignment) noexcept {
  if (memory == nullptr) return;
  if (!fits_a_block(bytes, alignment)) return ::operator delete(memory, std::align_val_t{alignment});
  for (std::atomic<void*>& spare : spare_slot_blocks) {
    void* none = nullptr;
    if (spare.load(std::memory_order_relaxed) == nullptr && spare.compare_exchange_strong(none, memory))
      return;
  }
  ::operator delete(memory, std::align_val_t{slot_block_alignment});
}

}  // namespace isopool::detail
