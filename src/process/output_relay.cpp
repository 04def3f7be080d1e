#include "process/output_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "future/sleeper.hpp"
#include "isopool/timeout.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/signals.hpp"
#include "sandbox/confinement.hpp"

namespace isopool::detail {
namespace {

/// What the target refuses is dropped, as it would be if the worker had written it there.
void write_or_drop(const os::Descriptor& target, std::span<const char> bytes) noexcept {
  while (!bytes.empty()) {
    const ssize_t size = os::uninterrupted([&] { return ::write(target.get(), bytes.data(), bytes.size()); });
    if (size > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(size));
    } else if (pollfd room{target.get(), POLLOUT, 0};
               size == 0 || errno != EAGAIN || ::poll(&room, 1, -1) < 0) {
      return;
    }
  }
}

/// Copies what the pipe holds now, and no more however fast it fills.
void copy_unread(const os::Descriptor& reader, const os::Descriptor& target) noexcept {
  int unread = 0;
  ::ioctl(reader.get(), FIONREAD, &unread);
  std::array<char, std::size_t{64} << 10> block;
  for (ssize_t size = 0; unread > 0 && (size = ::read(reader.get(), block.data(), block.size())) > 0;
       unread -= static_cast<int>(size)) {
    write_or_drop(target, std::span(block).first(static_cast<std::size_t>(size)));
  }
}

}  // namespace

OutputRelay::OutputRelay() : finishing_(os::Pipe::create()) {
  try {
    start(output_, STDOUT_FILENO);
    if (os::file_id(STDERR_FILENO) != os::file_id(STDOUT_FILENO)) start(error_output_, STDERR_FILENO);
  } catch (...) {
    finish();
    throw;
  }
}

std::array<int, 2> OutputRelay::write_ends() const noexcept {
  const Stream& second = error_output_.pipe.writer ? error_output_ : output_;
  return {output_.pipe.writer.get(), second.pipe.writer.get()};
}

void OutputRelay::start(Stream& stream, int number) {
  if (::fcntl(number, F_GETFD) >= 0)
    stream.target = os::Descriptor::duplicate(number, "relay its workers' output");
  stream.pipe = os::Pipe::create();
  limit_reopening(stream.pipe.writer);
  ::fcntl(stream.pipe.writer.get(), F_SETFL, 0);  // a task must not see EAGAIN
  const os::SignalsBlocked blocked;               // SIGPIPE among them
  stream.thread = os::Thread("isopool-output", [this, &stream] { relay(stream); }, std::size_t{256} << 10);
}

void OutputRelay::relay(const Stream& stream) const noexcept {
  std::array watched{pollfd{stream.pipe.reader.get(), POLLIN, 0}, pollfd{finishing_.reader.get(), POLLIN, 0}};
  while (watched[1].revents == 0) {
    {
      const Sleeper sleeper;
      os::poll_until(watched, never);
    }
    copy_unread(stream.pipe.reader, stream.target);
  }
}

void OutputRelay::finish() noexcept {
  os::Pipe::notify(finishing_.writer);
  output_.thread.join();
  error_output_.thread.join();
}

}  // namespace isopool::detail
