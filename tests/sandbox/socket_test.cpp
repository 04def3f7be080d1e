#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "os/descriptor.hpp"
#include "sandbox/probe.hpp"

namespace isopool::test {
namespace {

// An address travels as its bytes.
template <int Type>
int connect_to(const std::string& address) {
  const auto* const peer = reinterpret_cast<const sockaddr*>(address.data());
  const os::Descriptor own(::socket(peer->sa_family, Type, 0));
  if (!own || ::connect(own.get(), peer, static_cast<socklen_t>(address.size())) != 0) return errno;
  return error_of(::write(own.get(), "x", 1));
}

class SocketGuard : public ProbeTest {
 protected:
  // Returns the address that the kernel has given the listener.
  std::string listen_at(const void* address, socklen_t size, int type) {
    const auto* const wanted = static_cast<const sockaddr*>(address);
    listener_ = os::Descriptor(::socket(wanted->sa_family, type | SOCK_CLOEXEC, 0));
    EXPECT_EQ(::bind(listener_.get(), wanted, size), 0);
    ::listen(listener_.get(), 4);
    sockaddr_storage given{};
    size = sizeof given;
    ::getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&given), &size);
    return {reinterpret_cast<const char*>(&given), size};
  }

 private:
  os::Descriptor listener_;
};

TEST_F(SocketGuard, NoLoopbackListenerIsReached) {
  sockaddr_in any_port{};
  any_port.sin_family = AF_INET;
  any_port.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  EXPECT_TRUE(is_refused(connect_to<SOCK_STREAM>, listen_at(&any_port, sizeof any_port, SOCK_STREAM)));
  EXPECT_TRUE(is_refused(connect_to<SOCK_DGRAM>, listen_at(&any_port, sizeof any_port, SOCK_DGRAM)));
}

TEST_F(SocketGuard, NoLocalListenerIsReached) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  // With no name, the kernel chooses an abstract one.
  EXPECT_TRUE(
      is_refused(connect_to<SOCK_STREAM>, listen_at(&address, sizeof address.sun_family, SOCK_STREAM)));
  (writable_ + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  EXPECT_TRUE(is_refused(connect_to<SOCK_STREAM>, listen_at(&address, sizeof address, SOCK_STREAM)));
}

TEST_F(SocketGuard, NoPairIsMade) {
  EXPECT_TRUE(is_refused([](const std::string&) {
    std::array<int, 2> ends{};
    return error_of(::socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()));
  }));
}

}  // namespace
}  // namespace isopool::test
