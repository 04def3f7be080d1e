#include "worker/startup.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <string>

#include "os/affinity.hpp"
#include "os/error.hpp"
#include "os/thread.hpp"
#include "worker/crash_handler.hpp"
#include "worker/ending.hpp"
#include "worker/inherited_files.hpp"
#include "worker/trace_request.hpp"
#include "worker/worker.hpp"

namespace isopool::detail {
namespace {

void enter_directory(const os::Descriptor& directory) {
  // A process may be in a directory that it has no right to enter.
  if (os::file_id(directory.get()) == os::file_id(AT_FDCWD)) return;
  if (::fchdir(directory.get()) != 0) throw os::system_error("enter the working directory");
}

void set_up_process(const PoolSetup& pool, const WorkerSetup& own) {
  if (own.lifeline) die_when_closed(own.lifeline);
  if (own.may_have_more_rights && !own.servers_credentials.adopt())
    throw os::system_error("drop the fork server's rights");
  // This fails for a pool that is older than the server's loss of rights, and then its workers follow.
  if (pool.settings.credentials != own.servers_credentials)
    static_cast<void>(pool.settings.credentials.adopt());

  // A worker must not outlive the server, even if that died just before this line.
  die_with_parent();
  if (::getppid() != own.server) ParentLink::give_up();
  // A live task's orphans stay here. Otherwise the server would take them for a dead worker's, and end them.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  os::name_this_thread(own.id.is_dedicated() ? "isopool-actor" : "isopool-w" + std::to_string(own.id.index));
  // libstdc++ and libc++ both take this for their own, which prints the exception.
  std::set_terminate(nullptr);
}

/// Moves a descriptor to that number, or to the next free one above it.
void renumber(os::Descriptor& descriptor, int number) {
  os::Descriptor moved(descriptor.get() != number ? ::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, number) : -1);
  if (moved) descriptor = std::move(moved);
}

/// This must come before anything that starts a thread, as a BLAS library's setter does.
void confine(PoolSetup& pool, int wakeup, const Heap& window) {
  take_own_write_end(wakeup);
  std::vector<int> kept = disable_reserved_descriptors();
  kept.insert(kept.end(), {pool.socket.get(), pool.descriptor_socket.get(), wakeup, window.file->get()});
  pool.confinement.enter(std::move(kept), pool.spec.memory_limit);
}

/// The worker is never destroyed: the destructors of its tasks' statics may still use it.
Worker& make_worker(PoolSetup& pool, WorkerSetup& own) {
  const WorkerSpec& spec = pool.spec;
  const int servers_wakeup = pool.wakeup.get();
  std::vector<os::Descriptor>& given = own.descriptors;
  HeapFile heap_file = own.heap_file;
  if (spec.is_sandboxed) {
    heap_file = std::make_shared<os::Descriptor>(std::move(given[window_file]));
    pool.descriptor_socket = std::move(given[own_descriptor_socket]);
    given.resize(first_kept);
  }
  restore_descriptors(std::span(given).subspan(first_kept), std::span(spec.kept).first(spec.kept_count),
                      std::array{&pool.socket, &pool.wakeup, &pool.descriptor_socket, &own.lifeline,
                                 &given[mailbox_file], &given[queue_file], &given[own_queue_file]});
  const Protection protection =
      spec.is_sandboxed ? Protection::sealed_parent_part : Protection::against_accidents;
  WorkerMailbox mailbox(given[mailbox_file], protection);
  CallQueueReader calls(given[own_queue_file], spec.is_sandboxed ? 0 : std::max(own.id.index, 0), protection);
  std::optional<CallQueueReader> pools_queue;
  if (own.id.is_dedicated() || spec.is_sandboxed)
    pools_queue.emplace(given[queue_file], 0, spec.is_sandboxed ? Protection::sealed_whole : protection);
  given.clear();
  renumber(pool.socket, std::ranges::max(spec.held_numbers) + 1);
  renumber(own.lifeline, spec.held_numbers[0]);
  renumber(pool.wakeup, spec.held_numbers[1]);
  renumber(pool.descriptor_socket, spec.held_numbers[2]);
  const int wakeup = pool.wakeup.get();

  auto& link = *new ParentLink(std::move(mailbox), std::move(calls), std::move(pools_queue),
                               std::move(pool.wakeup), own.server, servers_wakeup, spec.is_sandboxed);
  auto heap = std::make_shared<RemoteHeap>(std::move(heap_file), own.server, link, spec.is_sandboxed);
  pool.settings.apply();
  os::keep_openmp_from_binding_this_thread();
  if (spec.is_sandboxed) confine(pool, wakeup, *heap);
  own.library_threads.limit(spec, own.id);
  wrap_library_loads([&spec, id = own.id](const std::function<void()>& open) {
    const LibraryThreads before;
    open();
    LibraryThreads().without(before).limit(spec, id);
  });
  record_crashes_in(link.mailbox.crash_trace());
  answer_trace_requests(link.mailbox);
  return *new Worker(spec, own.id, link, std::move(heap), std::move(pool.descriptor_socket));
}

}  // namespace

void become_worker(PoolSetup& pool, WorkerSetup& own) {
  ServerEvent event{ServerEvent::Kind::started, own.id, ::getpid()};
  Worker* worker = nullptr;
  try {
    event.step = StartStep::directory;
    enter_directory(std::exchange(pool.directory, {}));
    event.step = StartStep::descriptors;
    check_places_are_free(std::span(pool.spec.kept).first(pool.spec.kept_count));
    event.step = StartStep::process;
    take_own_offsets(own.read_only_files);
    set_up_process(pool, own);
    if (pool.spec.is_sandboxed) event.step = StartStep::sandbox;
    worker = &make_worker(pool, own);
  } catch (const MemoryLimit::NotEnforced&) {
    event.kind = ServerEvent::Kind::not_started;
    event.step = StartStep::memory_limit;
    event.code = ENOTSUP;
  } catch (const std::exception&) {
    event.kind = ServerEvent::Kind::not_started;
    event.code = os::current_error_code();
  }
  if (os::send(pool.socket, event, os::Blocking::yes) != os::Transfer::done || worker == nullptr) {
    ParentLink::give_up();
  }
  pool.socket = {};
  [worker]() noexcept { worker->run(); }();  // no exception may unwind into the server's frames
  exit_in_order();
}

}  // namespace isopool::detail
