#include "os/socket.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "os/error.hpp"

namespace isopool::os {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<std::byte, CMSG_SPACE(descriptors_per_message * sizeof(int))> bytes{};
};

int flags_for(Blocking blocking) { return blocking == Blocking::yes ? 0 : MSG_DONTWAIT; }

}  // namespace

std::pair<Descriptor, Descriptor> socket_pair(const char* action) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw system_error(action);
  Descriptor second(ends[1]);
  Descriptor first = Descriptor::adopt(ends[0], action);
  return {std::move(first), Descriptor::adopt(second.release(), action)};
}

Transfer send_bytes(const Descriptor& socket, std::span<const std::byte> message, Blocking blocking,
                    std::span<const int> descriptors) noexcept {
  iovec data{const_cast<std::byte*>(message.data()), message.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  ControlBuffer control;
  if (!descriptors.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr& rights = *CMSG_FIRSTHDR(&header);
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    rights.cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(&rights), descriptors.data(), descriptors.size_bytes());
  }
  const int flags = flags_for(blocking) | MSG_NOSIGNAL;
  const auto send = [&] {
    // A sandbox allows only the first.
    return descriptors.empty() ? ::send(socket.get(), message.data(), message.size(), flags)
                               : ::sendmsg(socket.get(), &header, flags);
  };
  if (uninterrupted(send) >= 0) return Transfer::done;
  if (errno == EAGAIN) return Transfer::would_block;
  if (errno == EPIPE || errno == ECONNRESET) return Transfer::closed;
  return Transfer::failed;
}

Transfer receive_bytes(const Descriptor& socket, std::span<std::byte> message, Blocking blocking,
                       std::vector<Descriptor>* descriptors) {
  iovec data{message.data(), message.size()};
  ControlBuffer control;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  if (descriptors != nullptr) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
  }
  const auto next = [&] { return ::recvmsg(socket.get(), &header, flags_for(blocking) | MSG_CMSG_CLOEXEC); };
  ssize_t size = uninterrupted(next);
  // A peer that ends with messages unread is reported once, ahead of the messages that it sent.
  if (size < 0 && errno == ECONNRESET) size = uninterrupted(next);
  if (size <= 0) return size < 0 && errno == EAGAIN ? Transfer::would_block : Transfer::closed;

  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    for (const int number : numbers) descriptors->emplace_back(number);
  }
  return Transfer::done;
}

void stop_sending(const Descriptor& socket) noexcept { ::shutdown(socket.get(), SHUT_WR); }

bool has_unread_messages(const Descriptor& socket) noexcept {
  int bytes = 0;
  return ::ioctl(socket.get(), SIOCOUTQ, &bytes) == 0 && bytes != 0;
}

}  // namespace isopool::os
