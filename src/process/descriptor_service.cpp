#include "process/descriptor_service.hpp"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "heap/descriptor_extent.hpp"
#include "os/error.hpp"
#include "os/pipe.hpp"
#include "os/socket.hpp"
#include "sandbox/confinement.hpp"

namespace isopool::detail {

bool DescriptorService::serve(const os::Descriptor& socket) noexcept try {
  DescriptorRequest request;
  std::vector<os::Descriptor> received;
  const os::Transfer transfer = os::receive(socket, request, os::Blocking::no, &received);
  if (transfer != os::Transfer::done) return transfer != os::Transfer::closed;
  if (!received.empty())
    answer(request, received.size() > 1 ? std::move(received[1]) : os::Descriptor(), received.front());
  return true;
} catch (const std::bad_alloc&) {
  return true;  // the worker finds the socket for its reply closed
}

os::Descriptor DescriptorService::open_socket_for(WorkerId id) {
  auto [own_end, workers_end] = os::socket_pair("make a socket to a worker");
  const int number = own_end.get();
  // The entry is made first, so that no event comes without one.
  std::map<int, OwnSocket> entry;
  entry[number] = {id, std::move(own_end)};
  events_.add(number);
  own_sockets_.merge(entry);
  return std::move(workers_end);
}

bool DescriptorService::try_serve_sandboxed(int descriptor) noexcept {
  const auto found = own_sockets_.find(descriptor);
  if (found == own_sockets_.end()) return false;
  const auto& [id, socket] = found->second;
  DescriptorRequest request;
  const os::Transfer transfer = os::receive(socket, request, os::Blocking::no);
  if (transfer == os::Transfer::would_block) return true;
  // Descriptors in flight count against a limit of the whole program, so each reply must have been read.
  if (transfer == os::Transfer::done && !os::has_unread_messages(socket)) {
    request.worker = id.serial;
    answer(request, {}, socket);
  } else {
    events_.remove(descriptor);
    own_sockets_.erase(found);
  }
  return true;
}

void DescriptorService::answer(const DescriptorRequest& request, os::Descriptor given,
                               const os::Descriptor& socket) noexcept {
  using Kind = DescriptorRequest::Kind;
  const WorkerId id{.serial = request.worker};
  DescriptorReply refusal;
  try {
    const Response response = request.kind == Kind::capture ? open_capture_pipes(id)
                              : request.kind == Kind::keep  ? keep(id, std::move(given))
                                                            : fetch(id, request.name);
    std::vector<int> numbers;
    numbers.reserve(response.descriptors.size());
    for (const auto& descriptor : response.descriptors) numbers.push_back(descriptor->get());
    if (os::send(socket, response.reply, os::Blocking::no, numbers) != os::Transfer::failed) return;
    refusal.error = errno;
  } catch (const std::exception&) {
    refusal.error = os::current_error_code();
  }
  os::send(socket, refusal, os::Blocking::no);
}

DescriptorService::Response DescriptorService::open_capture_pipes(WorkerId id) {
  {
    const Scheduler::Lock lock(scheduler_);
    const WorkerProcess* const worker = supervisor_.find(id);
    if (worker == nullptr || (worker->is_sandboxed() && worker->item.pipes[0])) return {{.error = EBADF}};
  }
  PerStream<os::Pipe> pipes{os::Pipe::create(), os::Pipe::create()};
  Response response;
  for (os::Pipe& pipe : pipes) {
    ::fcntl(pipe.writer.get(), F_SETFL, 0);  // a task must not see EAGAIN
    response.descriptors.push_back(std::make_shared<os::Descriptor>(std::move(pipe.writer)));
  }
  output_.attach(id, {std::move(pipes[0].reader), std::move(pipes[1].reader)});
  return response;
}

DescriptorService::Response DescriptorService::keep(WorkerId id, os::Descriptor given) {
  if (!given) return {{.error = EMFILE}};
  // This outlives the lock.
  const std::shared_ptr<Extent> extent =
      DescriptorExtent::adopt(os::Descriptor::adopt(given.release(), "receive a descriptor"));
  const Scheduler::Lock lock(scheduler_);
  if (WorkerProcess* const worker = supervisor_.find(id)) worker->link.hold(extent);
  return {{.name = extent->region.offset}};
}

DescriptorService::Response DescriptorService::fetch(WorkerId id, std::uint64_t name) {
  std::shared_ptr<Extent> found;
  if (!scheduler_.is_sandboxed()) {
    found = DescriptorExtent::find(name);
  } else {
    const Scheduler::Lock lock(scheduler_);
    collector_
        .collect();  // the worker's earlier calls end first, so that the one which it runs is its oldest
    if (WorkerProcess* const worker = supervisor_.find(id))
      found = worker->link.find_granted(name, Use::descriptor);
  }
  if (!found) return {{.error = EBADF}};
  if (scheduler_.is_sandboxed()) limit_reopening(*found->file);
  return {{}, {found->file}};
}

}  // namespace isopool::detail
