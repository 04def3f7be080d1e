#include "mpi/order_book.hpp"

#include "core/pacer.hpp"
#include "isopool/detail/wire_call.hpp"
#include "mpi/fingerprint.hpp"
#include "os/modules.hpp"

namespace isopool::detail::mpi {

void OrderBook::add_open(order::Open open, const TaskEntry* initializer, const Payload& payload) {
  if (initializer != nullptr) open.initializer = introduce(initializer);
  add(open);
  letter_.put_payload(payload);
}

void OrderBook::add_run(SliceId id, const Slice& slice) {
  const auto& job = static_cast<const WireJob&>(*slice.job);
  const std::span<const Attachment> arrays = job.payload.attachments();
  for (const Attachment& array : arrays) introduce(array.extent);
  add(order::Run{.slice = id,
                 .task = introduce(job.task),
                 .timeout = job.timeout,
                 .retries = job.retries,
                 .items = slice.count,
                 .arrays = static_cast<std::uint32_t>(arrays.size()),
                 .pace = job.pacer != nullptr ? job.pacer->size() : 0,
                 .adapts = job.pacer != nullptr && job.pacer->adapts()});
  for (const Attachment& array : arrays) letter_.put(arrays_.find(array.extent)->second);

  const std::size_t begin = job.offset_of(slice.first);
  const std::size_t new_begin =
      letter_.put_excerpt(job.payload, job.offset_of(0), begin, job.offset_of(slice.end()));
  for (ItemIndex item = slice.first; item != slice.end(); ++item)
    letter_.put(job.offset_of(item) - begin + new_begin);
}

void OrderBook::add_forgetting() {
  std::erase_if(arrays_, [&](const auto& known) {
    const bool is_gone = known.first.expired();
    if (is_gone) add(order::ForgetArray{known.second});
    return is_gone;
  });
}

std::size_t OrderBook::weigh(const Slice& slice) const {
  const auto& job = static_cast<const WireJob&>(*slice.job);
  std::size_t bytes = job.offset_of(0) + job.offset_of(slice.end()) - job.offset_of(slice.first);
  for (const Attachment& array : job.payload.attachments()) {
    if (arrays_.find(array.extent) == arrays_.end()) bytes += array.extent->region.size;
  }
  return bytes;
}

TaskId OrderBook::introduce(const TaskEntry* task) {
  const auto id = reinterpret_cast<TaskId>(task);
  if (!tasks_.insert(task).second) return id;
  const os::PortableAddress address = os::to_portable(task).value();
  add(order::DefineTask{id, address.offset, address.module.empty() ? 0 : module_fingerprint(task)});
  letter_.put_string(task->name());
  letter_.put_string(address.module);
  return id;
}

void OrderBook::introduce(const std::shared_ptr<Extent>& array) {
  if (!arrays_.try_emplace(array, next_array_).second) return;
  add(order::StoreArray{next_array_++});
  letter_.put_array(array);
}

}  // namespace isopool::detail::mpi
