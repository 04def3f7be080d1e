#include "worker/descriptor_link.hpp"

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
    Answered fetched = owner_.ask(DescriptorRequest::Kind::fetch, region.offset, {}, 1, action);
    return adopt(os::Descriptor::adopt(fetched.descriptors[0].release(), action));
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
  if (spec_.rank) throw SerializationError(descriptors_stay_local);
  if (spec_.is_sandboxed)
    throw SerializationError(
        "a FileDescriptor cannot leave a sandbox; return what the task has read from it");
  const int number = descriptor.file->get();
  if (os::is_stand_in(number)) {
    throw SerializationError(
        "this FileDescriptor is the program's, and workers inherit no pipe or socket; pass it as an "
        "argument");
  }
  return take_hold(
      ask(DescriptorRequest::Kind::keep, 0, {number}, 0, "pass a FileDescriptor from a worker").reply.name);
}

PerStream<os::Descriptor> DescriptorLink::open_capture_pipes() {
  Answered pipes = ask(DescriptorRequest::Kind::capture, 0, {}, 2, "capture a task's output");
  return {std::move(pipes.descriptors[0]), std::move(pipes.descriptors[1])};
}

DescriptorLink::Answered DescriptorLink::ask(DescriptorRequest::Kind kind, std::uint64_t name,
                                             std::vector<int> descriptors, std::size_t expected,
                                             const char* action) {
  if (!is_intact())
    throw os::system_error(std::string(action) + ", since a task has closed the pool's socket", EBADF);
  const auto send_request = [&] {
    const DescriptorRequest request{kind, id_.serial, name};
    if (os::send(socket_.descriptor(), request, os::Blocking::yes, descriptors) != os::Transfer::done)
      throw os::system_error(action);
  };
  Answered answered;
  if (spec_.is_sandboxed) {
    // A sandbox forbids sendmsg(), which could pass a descriptor. So the reply comes on the worker's own
    // socket.
    const std::lock_guard lock(asking_);
    send_request();
    os::receive(socket_.descriptor(), answered.reply, os::Blocking::yes, &answered.descriptors);
  } else {
    auto [own_end, managers_end] = os::socket_pair(action);
    descriptors.insert(descriptors.begin(), managers_end.get());
    send_request();
    managers_end = {};
    os::receive(own_end, answered.reply, os::Blocking::yes, &answered.descriptors);
  }
  if (answered.reply.error != 0) throw os::system_error(action, static_cast<int>(answered.reply.error));
  if (answered.descriptors.size() != expected) throw os::system_error(action, EMFILE);
  return answered;
}

}  // namespace isopool::detail
