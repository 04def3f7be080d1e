#include "isopool/detail/schedule/wire_job.hpp"

namespace isopool::detail {

void WireJob::load_row(ItemIndex first, const ValueRow& row) { load_each(*this, first, row); }

std::exception_ptr WireJob::load_error(Reader& reader) { return load_exception(reader); }

WireJob::Arguments WireJob::arguments_of(ItemIndex /*first*/, ItemIndex /*count*/) const noexcept {
  return {task_size, payload.size()};
}

ItemIndex WireJob::count_alike(ItemIndex /*item*/) const noexcept { return 1; }

}  // namespace isopool::detail
