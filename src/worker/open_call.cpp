#include "worker/open_call.hpp"

#include "heap/host_extent.hpp"
#include "isopool/detail/codec/actor_self.hpp"

namespace isopool::detail {

[[gnu::noinline]] void OpenCall::map(RemoteHeap& heap, DescriptorLink& descriptors) {
  // An earlier task closed the descriptor. This call has not started, so it goes to another worker, if there
  // can be one.
  if (current_actor() == nullptr && !heap.has_file()) ParentLink::give_up();
  try {
    if (call.scratch.size != 0) {
      scratch = heap.borrow(call.scratch, Use::scratch);
      call.bytes = {scratch->map(false), call.scratch.size};
      if (heap.is_window()) call.items.offset = call.task.size;  // the copy leaves out other calls' items
    }
    for (std::size_t i = 0; i != call.arrays.size(); ++i) {
      const ArrayName name = call.arrays[i];
      const Use use = use_named_by(name.region());
      has_descriptors |= use == Use::descriptor;
      const Attachment& array = arrays.emplace_back(Attachment{
          use == Use::descriptor ? descriptors.borrow(name.region().offset) : heap.borrow(name.region(), use),
          name.writable()});
      // A copy is made only when it is loaded, which a shared value is once.
      if (!heap.is_window()) static_cast<void>(array.extent->map(array.writable));
    }
  } catch (...) {
    failure = std::current_exception();
  }
}

}  // namespace isopool::detail
