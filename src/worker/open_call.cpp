#include "worker/open_call.hpp"

#include <system_error>

namespace isopool::detail {

void OpenCall::map(RemoteHeap& heap) {
  try {
    if (call.scratch.size != 0) {
      scratch = heap.borrow(call.scratch, Use::scratch);
      call.bytes = {scratch->map(false), call.scratch.size};
    }
    for (std::size_t i = 0; i != call.arrays.size(); ++i) {
      const ArrayName name = call.arrays[i];
      const Attachment& array =
          arrays.emplace_back(Attachment{heap.borrow(name.region(), Use::array), name.writable()});
      static_cast<void>(array.extent->map(array.writable));
    }
  } catch (const std::system_error& error) {
    // An earlier task closed the heap's descriptor. This call has not started, so it goes to another worker.
    if (error.code() == std::errc::bad_file_descriptor) ParentLink::give_up();
    failure = std::current_exception();
  } catch (...) {
    failure = std::current_exception();
  }
}

}  // namespace isopool::detail
