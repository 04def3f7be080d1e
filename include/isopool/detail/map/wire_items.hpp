#pragma once

#include "isopool/detail/map/item_offsets.hpp"
#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

/// An encoded job that may have many items.
class WireItems : public WireJob {
 public:
  [[nodiscard]] Arguments arguments_of(ItemIndex first, ItemIndex count) const noexcept final;
  [[nodiscard]] ItemIndex count_alike(ItemIndex item) const noexcept final {
    return offsets.count_alike(item);
  }

  ItemOffsets offsets;
  ArgumentCounter counter;  // if it is set, the payload has the arguments of the first item only

 protected:
  ~WireItems() = default;
};

}  // namespace isopool::detail
