#include "process/descriptor_service.hpp"

#include <cerrno>
#include <vector>

#include "heap/descriptor_extent.hpp"
#include "os/error.hpp"
#include "os/socket.hpp"

namespace isopool::detail {

bool DescriptorService::serve(const os::Descriptor& socket) noexcept {
  constexpr const char* action = "receive a descriptor";
  DescriptorRequest request;
  DescriptorReply reply;
  std::vector<os::Descriptor> received;
  std::shared_ptr<DescriptorExtent> fetched;
  const auto take = [&](std::size_t index) {
    if (index >= received.size()) throw os::system_error(action, EMFILE);
    return os::Descriptor::adopt(received[index].release(), action);
  };
  try {
    const os::Transfer transfer = os::receive(socket, request, os::Blocking::no, &received);
    if (transfer != os::Transfer::done) return transfer != os::Transfer::closed;
    switch (request.kind) {
      case DescriptorRequest::Kind::capture:
        output_.attach(request.worker, {take(1), take(2)});
        break;
      case DescriptorRequest::Kind::keep:
        reply.name = keep(request.worker, take(1));
        break;
      case DescriptorRequest::Kind::fetch:
        fetched = DescriptorExtent::find(request.name);
        if (!fetched) reply.error = EBADF;
    }
  } catch (const std::exception&) {
    reply.error = os::current_error_code();
  }
  if (received.empty()) return true;
  const int number = fetched ? fetched->file->get() : -1;
  if (os::send(received.front(), reply, os::Blocking::no, std::span(&number, fetched ? 1 : 0)) ==
      os::Transfer::failed) {
    os::send(received.front(), DescriptorReply{.error = errno}, os::Blocking::no);
  }
  return true;
}

std::uint64_t DescriptorService::keep(WorkerId id, os::Descriptor descriptor) {
  const std::shared_ptr<Extent> extent = DescriptorExtent::adopt(std::move(descriptor));  // outlives the lock
  const Scheduler::Lock lock(scheduler_);
  if (WorkerProcess* const worker = supervisor_.find(id)) worker->link.hold(extent);
  return extent->region.offset;
}

}  // namespace isopool::detail
