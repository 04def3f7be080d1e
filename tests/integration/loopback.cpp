#include "integration/loopback.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace isopool::test {
namespace {

TextChannel loopback_socket(std::uint16_t port, int (*attach)(int, const sockaddr*, socklen_t)) {
  TextChannel socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (attach(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "loopback socket");
  }
  return socket;
}

}  // namespace

TextChannel bind_to_loopback() { return loopback_socket(0, ::bind); }

TextChannel connect_to_loopback(std::uint16_t port) { return loopback_socket(port, ::connect); }

std::uint16_t port_of(const TextChannel& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

}  // namespace isopool::test
