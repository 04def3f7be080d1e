#include "process/spawn.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "isopool/errors.hpp"
#include "os/clock.hpp"
#include "os/credentials.hpp"
#include "os/error.hpp"
#include "os/fresh_run.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"
#include "os/signals.hpp"
#include "os/socket.hpp"
#include "process/crash_report.hpp"
#include "process/spawn_checks.hpp"
#include "worker/output.hpp"
#include "worker/spawned_server.hpp"

namespace isopool::detail {
namespace {

constexpr const char* spawning = "start a fresh run of the executable as its fork server";

// NOLINTNEXTLINE(*-c-arrays)
constexpr unsigned char preload_bytes[] = {
#include "preload_bytes.inc"
};

os::Descriptor make_preload_file() {
  os::Descriptor file = os::create_memory_file("preload", sizeof preload_bytes);
  if (::pwrite(file.get(), preload_bytes, sizeof preload_bytes, 0) != std::ssize(preload_bytes)) {
    throw os::system_error(spawning);
  }
  return file;
}

[[noreturn]] void throw_changed(const std::string& library) {
  throw UnregisteredTask(
      library +
      " has changed on disk since the program loaded it, and fresh workers would run the new "
      "build; restart the program, or make a ForkServer(StartMethod::spawn) before libraries change");
}

/// The program's own preloads come last, since one might call the C library's start directly.
std::string preload_list(const os::ModuleList& loaded, int preload_file, std::string_view of_program) {
  std::string list;
  for (const os::Module& module : loaded.modules) {
    // A shared AddressSanitizer insists on coming first.
    if (module.file_name().starts_with("libasan.") || module.file_name().starts_with("libclang_rt.asan")) {
      list += module.name + ':';
    }
  }
  list += os::descriptor_path(preload_file);
  while (!of_program.empty()) {
    const std::string_view name = of_program.substr(0, of_program.find_first_of(": "));
    // In a worker of a spawned server, the list still has that server's object.
    if (!name.starts_with("/proc/self/fd/")) list.append(":").append(name);
    of_program.remove_prefix(std::min(name.size() + 1, of_program.size()));
  }
  return list;
}

/// A sandbox's server gets these besides its own entries. Its workers' environment lacks them.
bool is_needed_to_load(std::string_view entry) noexcept {
  constexpr std::array<std::string_view, 5> needed{"LD_LIBRARY_PATH", "ASAN_OPTIONS", "LSAN_OPTIONS",
                                                   "TSAN_OPTIONS", "UBSAN_OPTIONS"};
  return std::ranges::count(needed, entry.substr(0, entry.find('='))) != 0;
}

std::vector<std::string> environment_for(const os::ModuleList& loaded, int socket, int preload_file,
                                         const ServerSurroundings* sandbox) {
  const os::Module& own = *loaded.find(&spawn_entry);
  const std::string path = os::path_of(own);
  if (!path.empty() && os::fingerprint_of_file(path) != os::fingerprint(own)) throw_changed(path);

  std::vector<std::string> environment{
      std::string(os::spawn_variable) + '=' + std::string(os::spawn_pid_width + 1, ' ') +
      std::to_string(socket) + ' ' +
      std::to_string(reinterpret_cast<std::uintptr_t>(&spawn_entry) - own.bias) + ' ' + path};
  for (const std::string& text : sandbox != nullptr ? sandbox->environment : os::current_environment()) {
    if (text.starts_with(os::spawn_variable)) continue;
    environment.push_back(text.starts_with(os::loader_prefix) ? os::saved_prefix + text : text);
  }
  const std::string preload_prefix = "LD_PRELOAD=";
  std::string preloads;
  for (const std::string& entry : os::first_environment()) {
    if (entry.starts_with(preload_prefix)) {
      preloads = entry.substr(preload_prefix.size());
    } else if (sandbox != nullptr ? is_needed_to_load(entry) : entry.starts_with(os::loader_prefix)) {
      environment.push_back(entry);
    }
  }
  environment.push_back(preload_prefix + preload_list(loaded, preload_file, preloads));
#if !__GLIBC_PREREQ(2, 29)
  environment.push_back(std::string(os::directory_prefix) + os::first_directory());
#endif
  return environment;
}

/// Leaves the child the standard streams and `passed`, at the numbers that they have here. The numbers of the
/// program's other descriptors stay taken, so that using one in a task fails. Starts it where the
/// program started, so that relative paths mean the same to its initializers.
class FileActions {
 public:
  FileActions(std::span<const int> passed, const ServerSurroundings* sandbox) {
    const std::vector<int> open = os::open_descriptors();
    const long limit = ::sysconf(_SC_OPEN_MAX);
    ::posix_spawn_file_actions_init(&actions_);
    for (const int number : open) {
      if (number <= STDERR_FILENO || number >= limit || std::ranges::count(passed, number) != 0) continue;
      check(::posix_spawn_file_actions_adddup2(&actions_, stand_in_.get(), number));
    }
    // There and back, since before glibc 2.29 a copy onto itself would still be closed by the exec.
    for (const int number : open) {
      if (number > STDERR_FILENO && std::ranges::count(passed, number) == 0) continue;
      check(::posix_spawn_file_actions_adddup2(&actions_, number, scratch_.get()));
      check(::posix_spawn_file_actions_adddup2(&actions_, scratch_.get(), number));
    }
    check(::posix_spawn_file_actions_adddup2(&actions_, stand_in_.get(), scratch_.get()));
    if (sandbox != nullptr) {
      for (int stream = 0; const int source : sandbox->streams)
        check(::posix_spawn_file_actions_adddup2(&actions_, source, stream++));
    }
#if __GLIBC_PREREQ(2, 29)
    if (::access(os::first_directory(), X_OK) == 0) {
      check(::posix_spawn_file_actions_addchdir_np(&actions_, os::first_directory()));
    }
#endif
  }
  FileActions(const FileActions&) = delete;
  FileActions& operator=(const FileActions&) = delete;
  ~FileActions() { ::posix_spawn_file_actions_destroy(&actions_); }

  /// Throws if there was no memory for them.
  [[nodiscard]] const posix_spawn_file_actions_t* actions() const {
    if (error_ != 0) throw os::system_error(spawning, error_);
    return &actions_;
  }

 private:
  void check(int code) noexcept { error_ = std::max(error_, code); }

  os::Descriptor stand_in_ = os::open_stand_in();
  os::Descriptor scratch_ = os::open_stand_in();
  posix_spawn_file_actions_t actions_{};
  int error_ = 0;
};

/// While this lasts, the thread's capabilities are ambient, so that a program which it runs has them too.
class CapabilitiesPassedOn {
 public:
  CapabilitiesPassedOn() {
    if (own_.lost_at_exec() == 0) return;
    static_cast<void>(own_.with_ambient(own_.lost_at_exec()).adopt());
    const std::uint64_t lost = os::Credentials::of_this_thread().lost_at_exec();
    if (lost == 0) return;
    static_cast<void>(own_.adopt());
    refuse_spawn("the program has capability " + std::to_string(std::countr_zero(lost)) +
                 ", which its bounding set or secure bits keep from a fresh run; drop that capability first");
  }
  CapabilitiesPassedOn(const CapabilitiesPassedOn&) = delete;
  CapabilitiesPassedOn& operator=(const CapabilitiesPassedOn&) = delete;
  ~CapabilitiesPassedOn() {
    if (own_.lost_at_exec() != 0) static_cast<void>(own_.adopt());
  }

 private:
  const os::Credentials own_ = os::Credentials::of_this_thread();
};

pid_t run_executable(const os::Descriptor& executable, std::vector<std::string> environment,
                     const FileActions& files) {
  std::vector<char*> entries(environment.size() + 1);
  std::ranges::transform(environment, entries.begin(), [](std::string& entry) { return entry.data(); });
  std::array<char*, 2> arguments{::program_invocation_name, nullptr};
  const os::SignalsBlocked blocked;  // the child keeps the mask
  const CapabilitiesPassedOn capabilities;
  pid_t pid = 0;
  // By its descriptor, since under Valgrind only opening /proc/self/exe gives the program.
  const int code = ::posix_spawn(&pid, os::descriptor_path(executable.get()).c_str(), files.actions(),
                                 nullptr, arguments.data(), entries.data());
  if (code != 0) throw os::system_error(spawning, code);
  return pid;
}

/// Unless the reply is good, ends the child and throws.
std::uintptr_t await_reply(pid_t pid, const os::Descriptor& control, const os::ModuleList& loaded,
                           Timeout timeout) {
  std::array watched{pollfd{control.get(), POLLIN, 0}};
  const Deadline deadline = deadline_after(timeout);
  const bool is_late = os::uninterrupted([&] { return os::poll_until(watched, deadline); }) == 0;
  os::SpawnReply reply;
  const bool has_replied = os::receive(control, reply, os::Blocking::no) == os::Transfer::done;
  if (has_replied && reply.error[0] == '\0' && reply.changed_module == 0) return reply.executable_begin;

  if (is_late) ::kill(pid, SIGKILL);
  int status = 0;
  os::uninterrupted([&] { return ::waitpid(pid, &status, 0); });
  for (const os::Module& module : loaded.modules) {
    if (reply.changed_module != 0 && os::build_of(module).name == reply.changed_module)
      throw_changed(module.name);
  }
  if (has_replied)
    refuse_spawn(std::string("a fresh run of the executable cannot load the library that holds isopool (") +
                 reply.error + "); link that library against all that it needs");
  refuse_spawn(
      "a fresh run of the executable " +
      (is_late ? "was not ready within start_timeout" : describe_death(status, KillReason::cancelled)) +
      " before main; see that its libraries can still be loaded, and that its static initializers can run a "
      "second time and use no pool");
}

}  // namespace

SpawnedServer spawn_server(const os::Descriptor& heap_file, Timeout start_timeout,
                           const ServerSurroundings* sandbox) {
  const auto executable =
      os::Descriptor::adopt(::open("/proc/self/exe", O_PATH | O_CLOEXEC), "open /proc/self/exe");
  const os::Descriptor preload = make_preload_file();
  check_preload_will_work(executable, preload);

  const os::ModuleList loaded = os::loaded_modules();
  const auto request = std::make_unique<SpawnRequest>(
      SpawnRequest{::getpid(), heap_file.get(), preload.get(), executable.get()});
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    request->stream_flags[static_cast<std::size_t>(stream)] = std::max(::fcntl(stream, F_GETFD), 0);
  if (sandbox != nullptr) request->sandbox_streams = sandbox->streams;
  const std::vector<os::Build> builds = os::builds_of(loaded);
  std::ranges::copy(builds, request->builds.begin());
  auto [control, childs_end] = os::socket_pair();
  if (os::send(control, *request, os::Blocking::no) != os::Transfer::done) throw os::system_error(spawning);

  flush_before_workers_start();
  std::vector passed{childs_end.get(), heap_file.get(), preload.get(), executable.get()};
  if (sandbox != nullptr) passed.insert(passed.end(), sandbox->streams.begin(), sandbox->streams.end());
  std::vector<std::string> environment = environment_for(loaded, childs_end.get(), preload.get(), sandbox);
  const pid_t pid = run_executable(executable, std::move(environment), FileActions(passed, sandbox));
  childs_end = {};
  const std::uintptr_t executable_begin = await_reply(pid, control, loaded, start_timeout);
  return {pid, std::move(control), executable_begin};
}

}  // namespace isopool::detail
