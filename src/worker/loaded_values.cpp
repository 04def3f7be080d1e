#include "worker/loaded_values.hpp"

#include <algorithm>
#include <utility>

#include "os/error.hpp"
#include "os/own_memory.hpp"
#include "worker/load_timer.hpp"
#include "worker/output.hpp"

namespace isopool::detail {

ValueCache::Slot& LoadedValues::slot_for(const Extent& array, std::uint64_t id) {
  Slot& value = values_[array.region.offset];
  if (value.id != id) {
    bytes_ -= std::exchange(value, {}).bytes;
    if (const int error = link_.ask({Request::Kind::watch_array, array.region}).error; error != 0)
      throw os::system_error("keep a broadcast value or task object", error);
    value.id = id;
  }
  return value;
}

void LoadedValues::fill(Slot& slot, Load load, Reader& reader) {
  const std::size_t before = counts_bytes_ ? os::own_memory().data : 0;
  const LoadTimer timer(link_);
  slot.loaded = load(reader);
  if (counts_bytes_) slot.bytes = std::max(os::own_memory().data, before) - before;
  bytes_ += slot.bytes;
}

void LoadedValues::drop_released() {
  while (has_releases()) {
    const Answer answer = link_.ask({Request::Kind::take_release});
    if (answer.error != 0) continue;
    if (const auto dropped = values_.extract(answer.region.offset)) bytes_ -= dropped.mapped().bytes;
  }
  flush_c_and_cpp_streams();
}

void LoadedValues::keep_all() {
  for (const auto& [offset, slot] : values_) kept_.push_back(slot.loaded);
}

}  // namespace isopool::detail
