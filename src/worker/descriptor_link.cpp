#include "worker/descriptor_link.hpp"

#include <fcntl.h>

#include <cerrno>

#include "isopool/errors.hpp"
#include "os/error.hpp"
#include "os/proc.hpp"
#include "os/socket.hpp"

namespace isopool::detail {

class DescriptorLink::ParentsDescriptor final : public DescriptorExtent {
 public:
  ParentsDescriptor(DescriptorLink& owner, std::uint64_t name, bool is_held) noexcept
      : DescriptorExtent(nullptr, name), owner_(owner), is_held_(is_held) {}
  ~ParentsDescriptor() override {
    if (is_held_) owner_.link_.ask({Request::Kind::release, region});
  }

  std::shared_ptr<Extent> open_here() override {
    constexpr const char* action = "pass a FileDescriptor to a worker";
    os::Descriptor fetched = owner_.ask(DescriptorRequest::Kind::fetch, region.offset, {}, action).descriptor;
    if (!fetched) throw os::system_error(action, EMFILE);
    return adopt(os::Descriptor::adopt(fetched.release(), action));
  }

 private:
  DescriptorLink& owner_;
  bool is_held_;
};

std::shared_ptr<Extent> DescriptorLink::borrow(std::uint64_t name) {
  return std::make_shared<ParentsDescriptor>(*this, name, false);
}

std::shared_ptr<Extent> DescriptorLink::take_hold(std::uint64_t name) {
  return std::make_shared<ParentsDescriptor>(*this, name, true);
}

std::shared_ptr<Extent> DescriptorLink::send(const Extent& descriptor) {
  if (!may_send_) throw SerializationError(descriptors_stay_local);
  const int number = descriptor.file->get();
  if ((::fcntl(number, F_GETFL) & O_PATH) != 0 &&
      os::descriptor_target(number) == "/") {  // the server's stand-in
    throw SerializationError(
        "this FileDescriptor is the program's, and workers inherit no pipe or socket; pass it as an "
        "argument");
  }
  const Answered kept =
      ask(DescriptorRequest::Kind::keep, 0, {number}, "pass a FileDescriptor from a worker");
  return take_hold(kept.name);
}

void DescriptorLink::send_capture_pipes(int output, int error_output) {
  ask(DescriptorRequest::Kind::capture, 0, {output, error_output}, "capture a task's output");
}

DescriptorLink::Answered DescriptorLink::ask(DescriptorRequest::Kind kind, std::uint64_t name,
                                             std::vector<int> descriptors, const char* action) {
  if (!is_intact())
    throw os::system_error(std::string(action) + ", since a task has closed the pool's socket", EBADF);
  auto [own_end, managers_end] = os::socket_pair(action);
  descriptors.insert(descriptors.begin(), managers_end.get());
  if (os::send(socket_.descriptor(), DescriptorRequest{kind, id_, name}, os::Blocking::yes, descriptors) !=
      os::Transfer::done) {
    throw os::system_error(action);
  }
  managers_end = {};

  // A manager that had no descriptor for its end says so by the end of the socket.
  DescriptorReply reply{.error = EMFILE};
  std::vector<os::Descriptor> received;
  os::receive(own_end, reply, os::Blocking::yes, &received);
  if (reply.error != 0) throw os::system_error(action, reply.error);
  return {reply.name, received.empty() ? os::Descriptor() : std::move(received.front())};
}

}  // namespace isopool::detail
