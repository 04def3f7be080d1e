#include "worker/server.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <list>
#include <locale>
#include <memory>
#include <optional>
#include <vector>

#include "isopool/detail/codec/standard_codecs.hpp"
#include "isopool/timeout.hpp"
#include "os/affinity.hpp"
#include "os/error.hpp"
#include "os/pipe.hpp"
#include "os/shared_memory.hpp"
#include "os/signals.hpp"
#include "worker/ending.hpp"
#include "worker/fork_thread.hpp"
#include "worker/inherited_files.hpp"
#include "worker/output.hpp"
#include "worker/server_children.hpp"
#include "worker/startup.hpp"

namespace isopool::detail {
namespace {

/// This also fires when only the forking thread ends, so it is just a hint to look at getppid().
void watch_host() noexcept { ::prctl(PR_SET_PDEATHSIG, SIGHUP); }

os::Descriptor watch_children_and_host() {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  watch_host();
  const sigset_t signals = os::set_of({SIGCHLD, SIGHUP});
  return os::Descriptor::adopt(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch its workers");
}

/// Each worker sets its own limit.
rlim_t raise_descriptor_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

class Server {
 public:
  Server(os::Descriptor& control, HeapFile heap_file, pid_t host)
      : control_(control),
        heap_file_(std::move(heap_file)),
        host_(host),
        descriptor_limit_(raise_descriptor_limit()),
        read_only_files_(detach_from_host_files(std::array{control.get(), heap_file_->get()})),
        signals_(watch_children_and_host()) {}

  void run() {
    // A fresh run of the program has been bound by its own OpenMP.
    if (const std::optional<os::CpuSet> all = os::CpuSet::before_binding()) all->apply_to_this_thread();
    while (::getppid() == host_ && accept_sessions()) {
      reap();
      for (auto session = sessions_.begin(); session != sessions_.end();) {
        session = serve(*session) ? std::next(session) : close(session);
      }
      await_event();
    }
    children_.end_all();
  }

 private:
  /// One pool.
  struct Session {
    ServerChildren::PoolNumber number = 0;
    PoolSetup setup;
    std::shared_ptr<ForkThread> thread;
    ServerEvent refusal{ServerEvent::Kind::not_started};  // why there is no thread
    std::vector<ServerEvent> held;                        // deaths, until their orphans are gone
    std::deque<ServerEvent> unsent;  // waiting here for one pool would hold up the others
    bool is_closing = false;
    bool may_have_command = true;
  };

  void await_event() {
    std::vector<pollfd> watched{{signals_.get(), POLLIN, 0}, {control_.get(), POLLIN, 0}};
    for (const Session& session : sessions_) {
      const auto events = static_cast<short>(session.unsent.empty() ? POLLIN : POLLIN | POLLOUT);
      watched.push_back({session.setup.socket.get(), events, 0});
    }
    os::poll_until(watched, children_.deadline());
    for (std::size_t next = 2; Session & session : sessions_)
      session.may_have_command = watched[next++].revents != 0;
    for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;) {
    }
  }

  /// False once the host has finished with this server.
  bool accept_sessions() {
    for (;;) {
      std::vector<os::Descriptor> descriptors;
      std::size_t settings_size = 0;
      const os::Transfer transfer = os::receive(control_, settings_size, os::Blocking::no, &descriptors);
      if (transfer != os::Transfer::done) return transfer != os::Transfer::closed;
      if (descriptors.empty()) continue;
      Session& session = sessions_.emplace_back();
      session.number = ++sessions_opened_;
      session.setup.socket = std::move(descriptors[session_socket]);
      try {
        open(session, descriptors, settings_size);
      } catch (const std::exception&) {
        session.refusal.code = os::current_error_code();
      }
    }
  }

  void open(Session& session, std::vector<os::Descriptor>& descriptors, std::size_t settings_size) {
    if (descriptors.size() < session_descriptor_count) throw os::system_error("open a session", EMFILE);
    PoolSetup& setup = session.setup;
    setup.directory = std::move(descriptors[working_directory]);
    setup.wakeup = std::move(descriptors[wakeup_pipe]);
    setup.descriptor_socket = std::move(descriptors[descriptor_socket]);
    const os::Mapping file(descriptors[settings_file], 0, settings_size, os::Access::read,
                           os::Mapping::InChildren::absent);
    Reader reader({file.data(), settings_size});
    setup.spec = reader.read<WorkerSpec>();
    setup.settings = ProcessSettings::load(reader);
    if (setup.spec.is_sandboxed) {
      if (descriptors.size() <= landlock_ruleset) throw os::system_error("open a session", EMFILE);
      setup.confinement = {load<std::vector<std::uint64_t>>(reader),
                           std::move(descriptors[landlock_ruleset])};
    }

    // These may need the rights that go next.
    setup.settings.raise_hard_limits();
    [[maybe_unused]] const int entered = ::fchdir(setup.directory.get());
    session.refusal.step = StartStep::user;
    if (setup.settings.credentials != credentials_) change_credentials(setup.settings.credentials);
    session.refusal.step = StartStep::stack;
    session.thread = thread_for(setup.spec.stack_size);
    if (keeps_right_to_kill_) give_credentials_to(*session.thread);
  }

  /// Pools share a thread where they can, since every fork copies the stacks of all threads.
  [[nodiscard]] std::shared_ptr<ForkThread> thread_for(std::size_t stack_size) const {
    const auto alike = std::ranges::find_if(sessions_, [&](const Session& session) {
      return session.thread && session.setup.spec.stack_size == stack_size;
    });
    return alike != sessions_.end() ? alike->thread : std::make_shared<ForkThread>(stack_size);
  }

  /// The workers that are running stay as they are, so the right to kill them is kept until they are gone.
  void change_credentials(const os::Credentials& next) {
    has_changed_credentials_ = true;
    keeps_right_to_kill_ = true;
    const bool is_changed = next.adopt(true);
    const int code = errno;
    watch_host();
    if (!is_changed) throw os::system_error("change its user", code);
    credentials_ = next;
    children_.note_changed_credentials();
    for (Session& session : sessions_) {
      if (session.thread) give_credentials_to(*session.thread);
    }
    drop_right_to_kill_if_unneeded();
  }

  void drop_right_to_kill_if_unneeded() {
    if (!keeps_right_to_kill_ || credentials_.can_change() || children_.may_have_older_credentials()) return;
    keeps_right_to_kill_ = !credentials_.adopt();
  }

  /// False once the pool has gone.
  bool serve(Session& session) {
    while (session.may_have_command) {
      ServerCommand command;
      std::vector<os::Descriptor> descriptors;
      const os::Transfer transfer =
          os::receive(session.setup.socket, command, os::Blocking::no, &descriptors);
      if (transfer == os::Transfer::closed) return false;
      if (transfer == os::Transfer::would_block) break;
      obey(command, session, std::move(descriptors));
    }
    // At shutdown nothing is to be left, however long that takes.
    if (session.is_closing ? !children_.orphans().any() : !children_.orphans().any_awaited()) {
      session.unsent.insert(session.unsent.end(), session.held.begin(), session.held.end());
      session.held.clear();
    }
    for (; !session.unsent.empty(); session.unsent.pop_front()) {
      const os::Transfer transfer = os::send(session.setup.socket, session.unsent.front(), os::Blocking::no);
      if (transfer == os::Transfer::would_block || transfer == os::Transfer::failed) break;
    }
    return true;
  }

  void obey(const ServerCommand& command, Session& session, std::vector<os::Descriptor> descriptors) {
    if (command.kind == ServerCommand::Kind::start)
      return start_worker(session, command.worker, std::move(descriptors));
    if (command.kind != ServerCommand::Kind::close) return children_.signal(session.number, command);
    session.is_closing = true;
    children_.signal_all(session.number, SIGCONT);  // a stopped worker could not clean up
  }

  std::list<Session>::iterator close(std::list<Session>::iterator session) {
    children_.signal_all(session->number, SIGKILL);
    return sessions_.erase(session);
  }

  void start_worker(Session& session, WorkerId id, std::vector<os::Descriptor> descriptors) {
    ServerEvent refusal = session.refusal;
    refusal.worker = id;
    if (!session.thread) return session.unsent.push_back(refusal);
    refusal.step = StartStep::process;
    refusal.code = EMFILE;
    const WorkerSpec& spec = session.setup.spec;
    if (descriptors.size() !=
        (spec.is_sandboxed ? std::size_t{sandboxed_descriptor_count} : first_kept + spec.kept_count))
      return session.unsent.push_back(refusal);

    os::Pipe lifeline = spec.is_sandboxed ? os::Pipe() : make_lifeline();
    next_lifeline_ = std::move(lifeline.writer);
    next_worker_.emplace(WorkerSetup{id, std::move(descriptors), std::move(lifeline.reader), ::getpid(),
                                     credentials_, has_changed_credentials_, read_only_files_, heap_file_,
                                     library_threads_});
    pid_t pid = 0;
    const bool has_returned = session.thread->run([&] {
      // In the child, the main thread's stack is free for new threads to use, so nothing there may be read.
      Server& server = *this;
      Session& own = session;
      const pid_t forked = ::fork();
      if (forked == 0) server.continue_as_worker(own);
      pid = forked;
      refusal.code = errno;
    });
    if (!has_returned) {
      refusal.code = EDEADLK;
      os::send(session.setup.socket, refusal, os::Blocking::no);
      ::_exit(EXIT_FAILURE);
    }
    os::Descriptor writer = std::move(next_lifeline_);
    next_worker_.reset();
    if (pid < 0) return session.unsent.push_back(refusal);
    children_.add(pid, session.number, id, std::move(writer));
  }

  /// Only a worker that can change its user needs one. It must not take the descriptors that starts need.
  [[nodiscard]] os::Pipe make_lifeline() const {
    const std::size_t needed = children_.worker_count() + sessions_.size() * session_descriptor_count +
                               2 * os::descriptors_per_message;
    try {
      if (credentials_.can_change() && needed < descriptor_limit_) return os::Pipe::create();
    } catch (const std::system_error&) {  // NOLINT(*-empty-catch): the worker does without
    }
    return {};
  }

  [[noreturn]] void continue_as_worker(Session& own) {
    // The other sessions are never destroyed here, and a write to each would copy its page.
    for (const Session& other : sessions_) {
      if (&other == &own) continue;
      for (const os::Descriptor* held :
           {&other.setup.socket, &other.setup.directory, &other.setup.wakeup, &other.setup.descriptor_socket})
        ::close(held->get());
    }
    children_.close_lifelines();
    next_lifeline_ = {};
    control_ = {};
    signals_ = {};
    become_worker(own.setup, *next_worker_);
  }

  /// Without the right to kill, which the main thread must keep even where it does the forking itself.
  void give_credentials_to(ForkThread& thread) const {
    if (thread.is_separate() && !thread.run([&] { static_cast<void>(credentials_.adopt()); })) {
      ::_exit(EXIT_FAILURE);
    }
  }

  void reap() {
    const auto hold = [&](ServerChildren::PoolNumber pool, const ServerEvent& death) {
      const auto session = std::ranges::find(sessions_, pool, &Session::number);
      if (session != sessions_.end()) session->held.push_back(death);
    };
    if (children_.reap(hold)) drop_right_to_kill_if_unneeded();
  }

  os::Descriptor& control_;
  HeapFile heap_file_;
  pid_t host_;
  rlim_t descriptor_limit_;
  std::vector<int> read_only_files_;
  LibraryThreads library_threads_;
  os::Descriptor signals_;
  os::Credentials credentials_ = os::Credentials::of_this_thread();  // those of the newest pool
  bool has_changed_credentials_ = false;
  bool keeps_right_to_kill_ = false;

  std::list<Session> sessions_;
  ServerChildren::PoolNumber sessions_opened_ = 0;
  ServerChildren children_;
  std::optional<WorkerSetup> next_worker_;  // during a fork
  os::Descriptor next_lifeline_;            // the same
};

/// If another thread of the host held one of these at the fork, the server hangs here and not each worker
/// later. The host notices that, and forks again.
void take_runtime_locks(const os::Descriptor& control) {
  os::send(control, ServerEvent{.kind = ServerEvent::Kind::taking_locks}, os::Blocking::yes);
  hide_exit_handlers_of_host();  // this takes the loader's lock too
  static_cast<void>(std::locale());
  os::send(control, ServerEvent{.kind = ServerEvent::Kind::locks_taken}, os::Blocking::yes);
}

}  // namespace

void become_server(os::Descriptor control, HeapFile heap_file, pid_t host) {
  // On the heap and never freed, since workers go on using both.
  auto* const socket = new (std::nothrow) os::Descriptor(std::move(control));
  if (socket == nullptr) ::_exit(EXIT_FAILURE);
  try {
    os::name_this_thread("isopool-server");
    forget_signal_handlers();
    take_runtime_locks(*socket);
    forget_buffered_output();
    Server& server = *new Server(*socket, std::move(heap_file), host);
    os::send(*socket, ServerEvent{.kind = ServerEvent::Kind::started}, os::Blocking::yes);
    server.run();
    ::_exit(EXIT_SUCCESS);
  } catch (const std::exception&) {
    os::send(*socket, ServerEvent{.kind = ServerEvent::Kind::not_started, .code = os::current_error_code()},
             os::Blocking::no);
    ::_exit(EXIT_FAILURE);
  }
}

}  // namespace isopool::detail
