// The encoded jobs of one type of result, which load it.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "isopool/detail/codec/load_result.hpp"
#include "isopool/detail/future/exit_delay.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/map/batch.hpp"
#include "isopool/detail/map/item_offsets.hpp"
#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

template <Verbatim R>
void copy_row(ValueRow row, BareSlot<R>* slots) noexcept {
  if (row.stride == sizeof(R)) {
    std::memcpy(static_cast<void*>(slots), row.first.data(), row.count * sizeof(R));
    return;
  }
  for (ItemIndex i = 0; i != row.count; ++i) {
    std::array<std::byte, sizeof(R)> bytes;
    std::memcpy(bytes.data(), row[i].data(), sizeof(R));
    slots[i].emplace(std::bit_cast<R>(bytes));
  }
}

template <class R>
class WireTask : public TaskState<R, WireJob> {
 public:
  void load(ItemIndex /*item*/, Reader& reader) final { load_result<R>(this->value, reader); }
  [[nodiscard]] std::size_t offset_of(ItemIndex item) const noexcept final {
    return item == 0 ? this->task_size : this->payload.size();
  }
  void release() noexcept override {
    this->payload.clear();
    exit_delay.end();
    this->release_producer();
  }

  ExitDelay exit_delay;
};

template <class R>
struct WireBatch final : BatchJob<R, WireJob> {
  using BatchJob<R, WireJob>::BatchJob;

  void load(ItemIndex item, Reader& reader) override { load_result<R>(this->values[item], reader); }
  void load_row(ItemIndex first, const ValueRow& row) override {
    if constexpr (Verbatim<R> && !Large<R>) {
      if (row.first.size() == sizeof(R)) return copy_row(row, &this->values[first]);
    }
    if constexpr (std::is_void_v<R>) {
      static_cast<void>(this->values[first]);  // the reader is handed a reference into that memory
      return;
    }
    this->load_each(*this, first, row);
  }
  [[nodiscard]] std::size_t offset_of(ItemIndex item) const noexcept override {
    return item < offsets.count() ? offsets[item] : this->payload.size();
  }
  void release() noexcept override {
    this->payload.clear();
    offsets = {};
    this->close();
  }

  ItemOffsets offsets;
};

}  // namespace isopool::detail
