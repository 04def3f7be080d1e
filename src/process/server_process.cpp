#include "process/server_process.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "isopool/errors.hpp"
#include "os/error.hpp"
#include "os/fork.hpp"
#include "os/socket.hpp"
#include "os/thread.hpp"
#include "worker/crash_handler.hpp"
#include "worker/messages.hpp"
#include "worker/output.hpp"
#include "worker/server.hpp"

namespace isopool {
namespace detail {

ServerProcess::ServerProcess()
    : epoch_(os::process_epoch()),
      heap_(Heap::current()),
      inherited_arrays_(heap_->live_arrays()),
      modules_(os::loaded_modules()) {
  start();
  Report report;
  const bool has_reported = os::receive(control_, report, os::Blocking::yes) == os::Transfer::done;
  if (has_reported && report.kind == Report::Kind::started) return;
  reap();
  if (has_reported) throw os::system_error("start its fork server", report.code);
  throw BrokenExecutor("the fork server died as it started");
}

void ServerProcess::start() {
  auto ends = os::socket_pair();
  const pid_t host = ::getpid();
  int error = 0;
  flush_standard_streams();  // what the host has printed comes before what workers print
  set_up_unwinder();

  // The child is a copy of the forking thread. A fresh one has no thread-local state, such as OpenMP's belief
  // that it leads a team. Its blocked signals keep the host's handlers from running in the child.
  const os::SignalsBlocked blocked;
  os::run_on_fresh_thread([&] {
    pid_ = ::fork();
    error = errno;
    if (pid_ != 0) return;
    ends.first = {};
    become_server(std::move(ends.second), heap_->file, host);
  });
  if (pid_ < 0) throw os::system_error("start its fork server", error);
  control_ = std::move(ends.first);
}

ServerProcess::~ServerProcess() {
  if (epoch_ != os::process_epoch()) return;
  os::stop_sending(control_);
  reap();
}

void ServerProcess::reap() noexcept {
  // If the host reaps it first, or ignores SIGCHLD, this still returns only once the server has ended.
  std::call_once(reaped_, [&] { os::uninterrupted([&] { return ::waitpid(pid_, nullptr, 0); }); });
}

void ServerProcess::await_death() noexcept {
  // A server that is out of descriptors drops a session and lives on.
  constexpr int patience_ms = 1000;
  pollfd control{control_.get(), POLLRDHUP, 0};
  if (::poll(&control, 1, patience_ms) > 0) reap();
}

bool ServerProcess::has_code_at(const void* address) const noexcept {
  return std::ranges::any_of(modules_, [&](const os::Module& module) { return module.contains(address); });
}

os::Descriptor ServerProcess::open_session() {
  if (epoch_ != os::process_epoch()) {
    throw InvalidStateError(
        "this ForkServer belongs to the parent process; a task that needs one makes its own");
  }
  auto ends = os::socket_pair();
  // If the server is gone, the pool finds its end closed.
  os::send(control_, char{}, os::Blocking::yes, std::array{ends.second.get()});
  return std::move(ends.first);
}

}  // namespace detail

ForkServer::ForkServer() : process_(std::make_shared<detail::ServerProcess>()) {}

ForkServer::~ForkServer() = default;

}  // namespace isopool
