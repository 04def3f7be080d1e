#pragma once

#include <cstdint>

#include "integration/subprocess.hpp"

namespace isopool::test {

// A TCP socket on a free loopback port. Until it listens, the port is taken and refuses connections.
TextChannel bind_to_loopback();
std::uint16_t port_of(const TextChannel& socket);
TextChannel connect_to_loopback(std::uint16_t port);

}  // namespace isopool::test
