// The encoded jobs of one type of result, which load it.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "isopool/detail/codec/load_result.hpp"
#include "isopool/detail/future/exit_delay.hpp"
#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/map/batch.hpp"
#include "isopool/detail/map/wire_items.hpp"
#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

template <Verbatim R>
R copy_of(Bytes value) noexcept {
  std::array<std::byte, sizeof(R)> bytes;
  std::memcpy(bytes.data(), value.data(), sizeof(R));
  return std::bit_cast<R>(bytes);
}

template <Verbatim R>
void copy_row(ValueRow row, BareSlot<R>* slots) noexcept {
  if (row.stride == sizeof(R)) {
    std::memcpy(static_cast<void*>(slots), row.first.data(), row.count * sizeof(R));
    return;
  }
  for (ItemIndex i = 0; i != row.count; ++i) slots[i].emplace(detail::copy_of<R>(row[i]));
}

template <class R>
class WireTask : public TaskState<R, WireJob> {
 public:
  void load(ItemIndex /*item*/, Reader& reader) final { load_result<R>(this->value, reader); }
  void load_row(ItemIndex first, const ValueRow& row) final {
    if constexpr (Verbatim<R> && !Large<R>) {
      if (row.first.size() == sizeof(R))
        return static_cast<void>(this->value.emplace(detail::copy_of<R>(row.first)));
    }
    Reader reader(row.first);
    load(first, reader);
  }
  void release() noexcept override {
    this->payload.clear();
    exit_delay.end();
    this->release_producer();
  }
  bool try_release() noexcept override {
    if (this->payload.holds_shared_memory()) return false;  // freeing gigabytes takes long
    this->payload.clear();
    exit_delay.end();
    return this->try_release_future(this->has_plain_result);
  }

  ExitDelay exit_delay;
};

template <class R>
struct WireBatch final : BatchJob<R, WireItems> {
  using BatchJob<R, WireItems>::BatchJob;

  void load(ItemIndex item, Reader& reader) override { load_result<R>(this->value_of(item), reader); }
  void load_row(ItemIndex first, const ValueRow& row) override {
    if constexpr (Verbatim<R> && !Large<R>) {
      if (row.first.size() == sizeof(R)) return copy_row(row, &this->value_of(first));
    }
    if constexpr (std::is_void_v<R>) {
      static_cast<void>(this->value_of(first));  // the reader is handed a reference into that memory
      return;
    }
    this->load_each(*this, first, row);
  }
  void release() noexcept override {
    this->payload.clear();
    this->offsets = {};
    this->close();
  }
  bool try_release() noexcept override {
    if (!this->has_plain_result || this->payload.holds_shared_memory() || this->may_hold_user_objects())
      return false;
    release();
    return true;
  }
};

}  // namespace isopool::detail
