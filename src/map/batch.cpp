#include "isopool/detail/map/batch.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "future/job_extras.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/errors.hpp"
#include "map/map_state.hpp"

namespace isopool::detail {
namespace {

constexpr ItemIndex items_per_word = 64;

}  // namespace

Batch::Batch(bool needs_discarding) noexcept : needs_discarding_(needs_discarding) {}

Batch::~Batch() = default;

void Batch::open(std::shared_ptr<Batch> self, std::shared_ptr<MapState> map, std::size_t first_index) {
  size_ = job().size;
  statuses_ = std::vector<StatusBits>((size_ + items_per_word - 1) / items_per_word);
  if (keeps_reports(job())) {
    reports_ = job().extras->reports->items.data();
    needs_discarding_ = true;
  }
  map_ = std::move(map);
  first_index_ = first_index;
  self_ = std::move(self);
}

void Batch::close() noexcept {
  exit_delay.end();
  const std::shared_ptr<Batch> last = std::move(self_);
}

void Batch::record(ItemIndex first, ItemIndex count, Status ending, const std::exception_ptr& error,
                   CallbackQueue& to_run) noexcept {
  MapState& map = *map_;
  const ItemIndex end = first + count;
  // Before the items can be read, so that a reader at the end finds them all counted.
  if (map.progress) map.progress->count(count, ending, to_run);
  if (ending == Status::failed) {
    const os::LockGuard lock(map.mutex);
    try {
      failures_.insert(std::ranges::upper_bound(failures_, first, {}, &Failure::end), {first, end, error});
    } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): error() reports that instead
    }
  }
  if (ending != Status::succeeded) {
    has_errors_.store(true, std::memory_order_relaxed);
    set_bits(ending == Status::failed ? &StatusBits::failed : &StatusBits::cancelled, first, end);
  }
  set_bits(&StatusBits::settled, first, end);
  if (!map.ordered) {
    const os::LockGuard lock(map.mutex);
    if (!map.completed.empty() && map.completed.back().batch == this && map.completed.back().end == first) {
      map.completed.back().end = end;
    } else {
      try {
        map.completed.push_back({this, first, end});
      } catch (const std::bad_alloc&) {
        map.has_lost_items = true;
      }
    }
  }
  map.changed->notify();
}

// The last batch takes the map's state with it.
bool Batch::may_hold_user_objects() const noexcept { return has_errors() || inputs || map_->progress; }

// Releases the items' values and other bits; pairs with the acquires in the next two.
void Batch::set_bits(std::atomic<std::uint64_t> StatusBits::* kind, ItemIndex first, ItemIndex end) noexcept {
  constexpr std::uint64_t all = ~std::uint64_t{0};
  while (first != end) {
    std::atomic<std::uint64_t>& word = statuses_[first / items_per_word].*kind;
    const ItemIndex count = std::min(end - first, items_per_word - first % items_per_word);
    if (count == items_per_word) {
      word.store(all, std::memory_order_release);  // no other thread has an item here
    } else {
      word.fetch_or(~(all << count) << first % items_per_word, std::memory_order_release);
    }
    first += count;
  }
}

Status Batch::status(ItemIndex item) const noexcept {
  const StatusBits& bits = statuses_[item / items_per_word];
  const std::uint64_t bit = std::uint64_t{1} << item % items_per_word;
  if ((bits.settled.load(std::memory_order_acquire) & bit) == 0) return Status::pending;
  if ((bits.failed.load(std::memory_order_relaxed) & bit) != 0) return Status::failed;
  return (bits.cancelled.load(std::memory_order_relaxed) & bit) != 0 ? Status::cancelled : Status::succeeded;
}

ItemIndex Batch::first_pending(ItemIndex from) const noexcept {
  while (from < size_) {
    const std::uint64_t word = statuses_[from / items_per_word].settled.load(std::memory_order_acquire);
    const auto settled = static_cast<ItemIndex>(std::countr_one(word >> from % items_per_word));
    from += settled;
    if (settled == 0 || from % items_per_word != 0) break;
  }
  return from;
}

std::exception_ptr Batch::error(ItemIndex item) const {
  switch (status(item)) {
    case Status::failed: {
      const os::LockGuard lock(map_->mutex);
      const auto failure = std::ranges::upper_bound(failures_, item, {}, &Failure::end);
      return failure != failures_.end() && failure->first <= item ? failure->error : out_of_memory();
    }
    case Status::cancelled:
      return std::make_exception_ptr(
          CancelledError("item " + std::to_string(first_index_ + item) + " of the map was cancelled"));
    default:
      return nullptr;
  }
}

}  // namespace isopool::detail
