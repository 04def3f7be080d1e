#include "process/server_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "isopool/detail/codec/standard_codecs.hpp"
#include "isopool/errors.hpp"
#include "isopool/timeout.hpp"
#include "os/affinity.hpp"
#include "os/error.hpp"
#include "os/exit_lock.hpp"
#include "os/fork.hpp"
#include "os/fresh_run.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"
#include "os/signals.hpp"
#include "os/socket.hpp"
#include "os/thread.hpp"
#include "process/output_relay.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/environment.hpp"
#include "worker/crash_handler.hpp"
#include "worker/fork_thread.hpp"
#include "worker/output.hpp"
#include "worker/server.hpp"

namespace isopool {
namespace detail {

struct ServerProcess::Sandboxing {
  explicit Sandboxing(const Sandbox& sandbox)
      : confinement(Confinement::prepare(sandbox)),
        environment(sandboxed_environment(sandbox, os::current_environment())) {}

  Confinement confinement;
  std::vector<std::string> environment;
  OutputRelay output;
};

ServerProcess::ServerProcess(StartMethod method, Timeout start_timeout)
    : epoch_(os::process_epoch()), heap_(Heap::current()) {
  os::require_own_proc();
  heap_->recover_file();
  const os::Unbound unbound;
  method == StartMethod::spawn ? start_by_spawn(*heap_->file, start_timeout) : start_by_fork();
}

ServerProcess::ServerProcess(const Sandbox& sandbox, Timeout start_timeout)
    : epoch_(os::process_epoch()), heap_(Heap::current()) {
  os::require_own_proc();
  const os::Unbound unbound;
  sandboxing_ = std::make_unique<Sandboxing>(sandbox);
  const auto no_input = os::Descriptor::adopt(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  const auto [output, error_output] = sandboxing_->output.write_ends();
  const ServerSurroundings surroundings{sandboxing_->environment, {no_input.get(), output, error_output}};
  // Each worker has a window in place of the heap, so the server gets only an empty file.
  start_by_spawn(os::create_memory_file("no-heap", 0), start_timeout, &surroundings);
}

void ServerProcess::start_by_spawn(const os::Descriptor& heap_file, Timeout start_timeout,
                                   const ServerSurroundings* surroundings) {
  SpawnedServer server = spawn_server(heap_file, start_timeout, surroundings);
  pid_ = server.pid;
  control_ = std::move(server.control);
  constexpr std::chrono::seconds patience(5);
  if (await_start(patience, patience) != ServerEvent::Kind::started) {
    throw BrokenExecutor("the fork server died as it started");
  }
  code_ = std::make_shared<const ServerCode>(server.executable_begin);
}

void ServerProcess::start_by_fork() {
  inherited_arrays_ = heap_->live_arrays();
  using namespace std::chrono_literals;
  // Another thread may hold a lock of the runtime at the fork, or be halfway through loading a library. The
  // server then hangs or dies as it starts, and a later fork has better luck. That can take many tries: a
  // thread that unloads a library holds the loader's lock while it waits for the fork to release the address
  // space. So a server that sleeps on those locks is given up quickly. Elsewhere, as in the program's fork
  // handlers, it may sleep for a reason, and gets ever more patience.
  int quick_tries = 256;
  const Deadline quick_tries_end = Clock::now() + 5s;  // forking a large program is slow
  for (std::chrono::milliseconds patience = 20ms; patience < 3s;) {
    const bool is_quick = quick_tries-- > 0 && !has_passed(quick_tries_end);
    fork_server();
    const std::optional<ServerEvent::Kind> reached = await_start(patience, is_quick ? 5ms : patience);
    if (reached == ServerEvent::Kind::started) return;
    if (!is_quick || reached != ServerEvent::Kind::taking_locks) patience *= 2;
  }
  throw BrokenExecutor(
      "the fork server died or hung each time that it started: a fork handler of the program fails, or "
      "another thread holds a lock of the C or C++ runtime at each fork; use StartMethod::spawn");
}

void ServerProcess::fork_server() {
  auto ends = os::socket_pair();
  const pid_t host = ::getpid();
  int error = 0;
  flush_before_workers_start();
  set_up_unwinder();
  code_ = std::make_shared<const ServerCode>(os::loaded_modules());

  // The child is a copy of the forking thread. A fresh one has no thread-local state, such as OpenMP's belief
  // that it leads a team. Its blocked signals keep the host's handlers from running in the child.
  const os::SignalsBlocked blocked;
  const os::HeldExitLock exit_lock;
  const auto fork = [&] {
    pid_ = ::fork();
    error = errno;
    if (pid_ != 0) return;
    ends.first = {};
    exit_lock.release_in_child();
    become_server(std::move(ends.second), heap_->file, host);
  };
  os::Thread("isopool-fork", fork, ForkThread::main_stack_size()).join();
  if (pid_ < 0) throw os::system_error("start its fork server", error);
  control_ = std::move(ends.first);
}

/// How far the server came. Short of `started` it has died, or has been killed for being stuck, and is
/// reaped.
std::optional<ServerEvent::Kind> ServerProcess::await_start(std::chrono::milliseconds patience,
                                                            std::chrono::milliseconds patience_for_locks) {
  const Deadline limit = Clock::now() + std::chrono::seconds(5);  // a lock may be one that spins
  std::optional<ServerEvent::Kind> reached;
  for (bool is_stuck = false; reached != ServerEvent::Kind::started;) {
    ServerEvent event;
    const os::Transfer transfer = os::receive(control_, event, os::Blocking::no);
    if (transfer == os::Transfer::done && event.kind == ServerEvent::Kind::not_started) {
      reap();
      throw os::system_error("start its fork server", event.code);
    }
    if (transfer == os::Transfer::done) {
      reached = event.kind;
      is_stuck = false;
    } else if (transfer == os::Transfer::closed || is_stuck) {
      if (transfer != os::Transfer::closed) ::kill(pid_, SIGKILL);
      reap();
      break;
    } else {
      std::array watched{pollfd{control_.get(), POLLIN, 0}};
      const Deadline end =
          Clock::now() + (reached == ServerEvent::Kind::taking_locks ? patience_for_locks : patience);
      const int ready = os::uninterrupted([&] { return os::poll_until(watched, end); });
      is_stuck = ready == 0 && (!os::is_making_progress(pid_) || has_passed(limit));
    }
  }
  return reached;
}

ServerProcess::~ServerProcess() {
  if (epoch_ != os::process_epoch()) {
    [[maybe_unused]] const Sandboxing* const abandoned = sandboxing_.release();  // its threads stayed behind
    return;
  }
  os::stop_sending(control_);
  std::call_once(reaped_, [&] { reap(); });
}

void ServerProcess::reap() const noexcept {
  // If the host reaps it first, or ignores SIGCHLD, this still returns only once the server has ended.
  os::uninterrupted([&] { return ::waitpid(pid_, nullptr, 0); });
}

void ServerProcess::kill() const noexcept {
  // While its end of the socket is open it is alive, and its pid is not reused.
  pollfd control{control_.get(), POLLRDHUP, 0};
  if (::poll(&control, 1, 0) == 0) ::kill(pid_, SIGKILL);
}

void ServerProcess::await_death() noexcept {
  // A server that is out of descriptors drops a session and lives on.
  constexpr int patience_ms = 1000;
  pollfd control{control_.get(), POLLRDHUP, 0};
  if (::poll(&control, 1, patience_ms) > 0) std::call_once(reaped_, [&] { reap(); });
}

os::Descriptor ServerProcess::open_session(const WorkerSpec& spec, ProcessSettings settings,
                                           const os::Descriptor& wakeup,
                                           const os::Descriptor& descriptor_socket) {
  if (epoch_ != os::process_epoch()) {
    throw InvalidStateError(
        "this ForkServer belongs to the parent process; make it after daemon() or fork(), and in a task make "
        "one of its own");
  }
  Writer writer;
  writer.write(spec);
  if (sandboxing_) settings.environment = sandboxing_->environment;
  settings.save(writer);
  if (sandboxing_) save(writer, sandboxing_->confinement.filter);
  const os::Descriptor file = os::create_memory_file("settings", writer.size());
  const os::Mapping mapping(file, 0, writer.size(), os::Access::read_write, os::Mapping::InChildren::absent);
  std::ranges::copy(writer.bytes(), mapping.data());
  // The first needs no right to search the directory, and the second no /proc.
  const int by_link = ::open("/proc/thread-self/cwd", O_PATH | O_CLOEXEC);
  const auto directory = os::Descriptor::adopt(by_link >= 0 ? by_link : ::open(".", O_PATH | O_CLOEXEC),
                                               "open the working directory");
  auto ends = os::socket_pair();
  std::vector descriptors{ends.second.get(), file.get(), directory.get(), wakeup.get(),
                          descriptor_socket.get()};
  if (sandboxing_) {
    limit_reopening(wakeup);
    descriptors.push_back(sandboxing_->confinement.ruleset.get());
  }
  // If the server is gone, the pool finds its end closed.
  if (os::send(control_, writer.size(), os::Blocking::yes, descriptors) == os::Transfer::failed) {
    throw os::system_error("write to its fork server's socket");
  }
  return std::move(ends.first);
}

const std::shared_ptr<ServerProcess>& ForkServerAccess::process_of(const ForkServer& server) {
  if (server.process_) return server.process_;
  throw InvalidStateError(
      "this ForkServer starts nothing, because a static initializer made it in the fresh run of the program "
      "that StartMethod::spawn begins; in a task make one of its own");
}

}  // namespace detail

ForkServer::ForkServer() : ForkServer(StartMethod::fork) {}

ForkServer::ForkServer(StartMethod method) {
  if (!os::is_initializing_again()) process_ = std::make_shared<detail::ServerProcess>(method);
}

ForkServer::~ForkServer() = default;

}  // namespace isopool
