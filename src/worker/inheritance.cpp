#include "worker/inheritance.hpp"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>

#include "os/error.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"

// glibc's list of open streams. Flushing them all in the host instead would wait for any thread that is
// blocked reading one.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" {
void* _IO_iter_begin();
void* _IO_iter_end();
void* _IO_iter_next(void* position);
FILE* _IO_iter_file(void* position);
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming, cert-dcl*)

namespace isopool::detail {
namespace {

bool is_foreign(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return false;
  if (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) return true;
  const std::string target = os::descriptor_target(descriptor);
  return target.starts_with("anon_inode:") ||
         target.starts_with(std::string("/memfd:").append(os::memory_file_prefix));
}

}  // namespace

void forget_signal_handlers() noexcept {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) != 0) continue;
    // With SIGCHLD ignored, children would be reaped unseen.
    if (action.sa_handler != SIG_IGN || signal == SIGCHLD) static_cast<void>(std::signal(signal, SIG_DFL));
  }
}

void forget_buffered_output() noexcept {
  for (void* position = _IO_iter_begin(); position != _IO_iter_end(); position = _IO_iter_next(position)) {
    if (FILE* const stream = _IO_iter_file(position); ::__fpending(stream) != 0) ::__fpurge(stream);
  }
}

void forget_descriptors(std::span<const int> own) {
  const std::vector<int> inherited = os::open_descriptors();
  const auto stub = os::Descriptor::adopt(::open("/", O_PATH | O_CLOEXEC), "open /");
  for (const int descriptor : inherited) {
    if (descriptor > STDERR_FILENO && std::ranges::count(own, descriptor) == 0 && is_foreign(descriptor)) {
      // Fails only for a number above a lowered limit, which no later file could take either.
      if (::dup3(stub.get(), descriptor, O_CLOEXEC) < 0) ::close(descriptor);
    }
  }
}

void restore_descriptors(std::span<os::Descriptor> sources, std::span<const KeptDescriptor> places,
                         std::span<os::Descriptor* const> bystanders) {
  constexpr const char* action = "pass keep_descriptors to a worker";
  const auto step_aside = [&](os::Descriptor& descriptor) {
    // The old number is left open, so that no copy lands on it before it is overwritten below.
    while (std::ranges::count(places, descriptor.get(), &KeptDescriptor::number) != 0) {
      descriptor = os::Descriptor::duplicate(descriptor.release(), action);
    }
  };
  for (os::Descriptor& source : sources) step_aside(source);
  for (os::Descriptor* bystander : bystanders) step_aside(*bystander);
  for (std::size_t i = 0; i != places.size(); ++i) {
    const os::Descriptor source = std::move(sources[i]);
    if (::dup3(source.get(), places[i].number, places[i].closes_on_exec ? O_CLOEXEC : 0) < 0) {
      throw os::system_error(action);
    }
  }
}

}  // namespace isopool::detail
