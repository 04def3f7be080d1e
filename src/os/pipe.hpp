#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/descriptor.hpp"
#include "os/error.hpp"

namespace isopool::os {

/// A pipe that never blocks, and carries only the fact that somebody wrote. Unlike an eventfd it has an inode
/// of its own, so that a process can check that a number still refers to it, and open it again if not.
struct Pipe {
  [[nodiscard]] static Pipe create() {
    constexpr const char* action = "make a pipe";
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw system_error(action);
    Descriptor second(ends[1]);
    return {Descriptor::adopt(ends[0], action), Descriptor::adopt(second.release(), action)};
  }

  /// A full pipe counts as success, since its reader will wake anyway.
  static bool notify(const Descriptor& write_end) noexcept {
    return ::write(write_end.get(), "", 1) == 1 || errno == EAGAIN;
  }

  /// It reads once, since a writer may never stop. If anything is left, the pipe stays readable.
  void drain() const noexcept {
    std::array<char, 4096> bytes;
    [[maybe_unused]] const ssize_t size = ::read(reader.get(), bytes.data(), bytes.size());
  }

  Descriptor reader;
  Descriptor writer;
};

}  // namespace isopool::os
