#include "isopool/detail/map/wire_items.hpp"

namespace isopool::detail {

WireJob::Arguments WireItems::arguments_of(ItemIndex first, ItemIndex count) const noexcept {
  if (counter) return {offsets[0], payload.size(), counter.from(first)};
  return {offsets[first], first + count < offsets.count() ? offsets[first + count] : payload.size()};
}

}  // namespace isopool::detail
