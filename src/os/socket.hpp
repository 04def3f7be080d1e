// Local sockets that keep message boundaries and carry descriptors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "os/descriptor.hpp"

namespace isopool::os {

/// The kernel's SCM_MAX_FD.
inline constexpr std::size_t descriptors_per_message = 253;

enum class Blocking : bool { no, yes };
enum class Transfer : std::uint8_t {
  done,
  would_block,
  closed,
  failed,  // the system is out of something, which errno names
};

[[nodiscard]] std::pair<Descriptor, Descriptor> socket_pair(
    const char* action = "make a socket to its fork server");

/// Never raises SIGPIPE.
Transfer send_bytes(const Descriptor& socket, std::span<const std::byte> message, Blocking blocking,
                    std::span<const int> descriptors) noexcept;

/// `descriptors` gets as many as this process had room for.
Transfer receive_bytes(const Descriptor& socket, std::span<std::byte> message, Blocking blocking,
                       std::vector<Descriptor>* descriptors);

template <class Message>
  requires std::is_trivially_copyable_v<Message>
Transfer send(const Descriptor& socket, const Message& message, Blocking blocking,
              std::span<const int> descriptors = {}) noexcept {
  return send_bytes(socket, std::as_bytes(std::span(&message, 1)), blocking, descriptors);
}

template <class Message>
  requires std::is_trivially_copyable_v<Message>
Transfer receive(const Descriptor& socket, Message& message, Blocking blocking,
                 std::vector<Descriptor>* descriptors = nullptr) {
  return receive_bytes(socket, std::as_writable_bytes(std::span(&message, 1)), blocking, descriptors);
}

/// Makes the peer see the end, even if a child of the host still holds a copy of this descriptor.
void stop_sending(const Descriptor& socket) noexcept;

/// Whether the peer is yet to read something that was sent on this socket.
[[nodiscard]] bool has_unread_messages(const Descriptor& socket) noexcept;

}  // namespace isopool::os
