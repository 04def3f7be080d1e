#include "worker/output_capture.hpp"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iostream>

#include "os/error.hpp"
#include "os/proc.hpp"

namespace isopool::detail {
namespace {

constexpr const char* capturing = "capture a task's output";
constexpr PerStream<int> stream_numbers{STDOUT_FILENO, STDERR_FILENO};

std::array<std::ios_base*, 4> buffered_cpp_streams() noexcept {
  return {&std::cout, &std::clog, &std::wcout, &std::wclog};
}

/// Well above the numbers of the program's own files, which a task might be given and write to by mistake.
os::Descriptor copy_high(int number) {
  const auto lowest = static_cast<int>(std::min(::sysconf(_SC_OPEN_MAX) / 2, 512L));
  return os::Descriptor::adopt(::fcntl(number, F_DUPFD_CLOEXEC, lowest), capturing);
}

/// So that a crash loses no complete line. It stays so, which costs other tasks only time.
void buffer_by_line() noexcept {
  // Only with a new buffer does glibc also reset the pointers that putchar() goes by.
  static PerStream<std::array<char, BUFSIZ>> buffers;
  const auto set = [](FILE* stream, std::array<char, BUFSIZ>& buffer) {
    if (::__flbf(stream) == 0) static_cast<void>(std::setvbuf(stream, buffer.data(), _IOLBF, buffer.size()));
  };
  // The size is 1 if it is unbuffered, and 0 until its first use.
  if (::__fbufsize(stdout) != 1) set(stdout, buffers[0]);
  if (::__fbufsize(stderr) > 1) set(stderr, buffers[1]);
}

}  // namespace

bool OutputCapture::is_intact() const noexcept {
  return (pipes_[0].descriptor() || link_.is_intact()) && std::ranges::all_of(pipes_, &Held::is_intact) &&
         std::ranges::all_of(originals_, &Held::is_intact);
}

void OutputCapture::make_pipes() {
  const PerStream<os::Descriptor> writers = link_.open_capture_pipes();
  pipes_ = {Held(copy_high(writers[0].get())), Held(copy_high(writers[1].get()))};
}

void OutputCapture::begin() {
  if (!is_intact()) throw os::system_error(capturing, EBADF);
  if (!pipes_[0].descriptor()) make_pipes();
  const auto copy_if_open = [](int number) {
    return ::fcntl(number, F_GETFD) < 0 ? Held() : Held(copy_high(number));
  };
  originals_ = {copy_if_open(STDOUT_FILENO), copy_if_open(STDERR_FILENO)};
  closes_on_exec_ = {os::closes_on_exec(STDOUT_FILENO), os::closes_on_exec(STDERR_FILENO)};
  buffer_by_line();
  // These have buffers of their own once sync_with_stdio is off, and know nothing of lines.
  std::ranges::transform(buffered_cpp_streams(), unitbuf_.begin(),
                         [](std::ios_base* stream) { return stream->setf(std::ios_base::unitbuf); });

  for (std::size_t stream = 0; stream != pipes_.size(); ++stream) {
    for (const int copy : std::exchange(copies_[stream], {})) {
      // A task may have closed it since, and reused the number.
      if (os::file_id(copy) == originals_[stream].file())
        os::point_at(copy, pipes_[stream].descriptor().get());
    }
  }
}

void OutputCapture::redirect() noexcept {
  for (std::size_t stream = 0; stream != pipes_.size(); ++stream)
    ::dup2(pipes_[stream].descriptor().get(), stream_numbers[stream]);
}

PerStream<std::uint64_t> OutputCapture::written() const noexcept {
  PerStream<std::uint64_t> counts{ItemMark::all_output, ItemMark::all_output};
  for (std::size_t stream = 0; stream != pipes_.size(); ++stream) {
    if (!pipes_[stream].is_intact()) continue;
    counts[stream] = mailbox_.output_count(stream).plus([&] {
      int unread = 0;
      ::ioctl(pipes_[stream].descriptor().get(), FIONREAD, &unread);
      return static_cast<std::uint64_t>(unread);
    });
  }
  return counts;
}

/// A logger may have copied a stream during the capture. Left on the pipe, its later lines would be lost.
void OutputCapture::give_back_copies() {
  for (const int number : os::open_descriptors()) {
    if (number <= STDERR_FILENO) continue;
    const os::FileId file = os::file_id(number);
    for (std::size_t stream = 0; stream != pipes_.size(); ++stream) {
      const Held& original = originals_[stream];
      if (file != pipes_[stream].file() || number == pipes_[stream].descriptor().get()) continue;
      if (!original.descriptor() || !original.is_intact()) continue;
      copies_[stream].push_back(number);
      os::point_at(number, original.descriptor().get());
    }
  }
}

[[gnu::noinline]] void OutputCapture::end() noexcept {
  try {
    give_back_copies();
  } catch (const std::exception&) {  // NOLINT(*-empty-catch): they are found after the next capture
  }
  for (std::size_t i = 0; i != unitbuf_.size(); ++i)
    buffered_cpp_streams()[i]->setf(unitbuf_[i], std::ios_base::unitbuf);
  for (std::size_t stream = 0; stream != pipes_.size(); ++stream) {
    const Held original = std::exchange(originals_[stream], {});
    if (!original.descriptor()) {
      ::close(stream_numbers[stream]);
    } else if (original.is_intact()) {
      ::dup3(original.descriptor().get(), stream_numbers[stream], closes_on_exec_[stream] ? O_CLOEXEC : 0);
    }
  }
}

}  // namespace isopool::detail
