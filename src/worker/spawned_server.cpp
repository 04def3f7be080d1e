#include "worker/spawned_server.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>

#include "heap/heap.hpp"
#include "os/file_mappings.hpp"
#include "os/proc.hpp"
#include "os/signals.hpp"
#include "os/socket.hpp"
#include "sandbox/confinement.hpp"
#include "worker/crash_handler.hpp"
#include "worker/inherited_files.hpp"
#include "worker/server.hpp"

namespace isopool::detail {
namespace {

/// There may be thousands of stand-ins, and comparing with this is many times quicker than is_stand_in().
os::FileId stand_in_file() { return os::file_id(os::open_stand_in().get()); }

/// What was kept open across the exec must not cross another: the server's `own`, and the numbers of the
/// host's descriptors, which are held by stand-ins. The rest are the initializers'.
void sort_descriptors(std::span<const int> own) {
  const os::FileId stand_in = stand_in_file();
  for (const int descriptor : os::open_descriptors()) {
    if (os::file_id(descriptor) == stand_in || std::ranges::count(own, descriptor) != 0) {
      ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    } else if (descriptor > STDERR_FILENO) {
      reserve_descriptor(descriptor);
    }
  }
}

/// A global array is not the program's here, so a task's writes to it would be lost without a word.
void forbid_writes_to_global_arrays() {
  for (const std::shared_ptr<Extent>& array : Heap::current()->live_arrays()) {
    ::mprotect(array->map(true), array->region.size, PROT_READ);
  }
}

/// Leaves sandboxed workers no way to the host's files or to each other through what this process has set up.
void prepare_for_sandbox(std::span<const int, 3> streams) {
  for (int stream = 0; const int copy : streams) {
    if (::dup2(copy, stream++) < 0) ::_exit(EXIT_FAILURE);
  }
  const os::FileId stand_in = stand_in_file();
  for (const int descriptor : os::open_descriptors()) {
    if (os::file_id(descriptor) == stand_in || std::ranges::count(streams, descriptor) != 0)
      ::close(descriptor);
  }
  os::unshare_writable_mappings();
  Confinement::set_up_server();
}

void serve_spawned(int socket) {
  const os::SignalsBlocked blocked;  // a static initializer may have changed the mask
  ::unsetenv(os::spawn_variable);
  os::Descriptor control(socket);
  auto request = std::make_unique<SpawnRequest>();
  if (os::receive(control, *request, os::Blocking::yes) != os::Transfer::done) ::_exit(EXIT_FAILURE);
  ::close(request->executable_file);
  if (request->sandbox_streams[0] >= 0) prepare_for_sandbox(request->sandbox_streams);
  // The preload's number stays taken, or a dlopen() of that path by a task would find the preloaded object.
  sort_descriptors(std::array{socket, request->heap_file, request->preload_file});
  for (int stream = 0; const int flags : request->stream_flags) ::fcntl(stream++, F_SETFD, flags);
  forbid_writes_to_global_arrays();

  os::SpawnReply reply{.executable_begin = os::executable_module().begin};
  const os::ModuleList loaded = os::loaded_modules();
  if (const os::Module* const changed = os::find_other_build(loaded.modules, request->builds)) {
    reply.changed_module = os::build_of(*changed).name;
  }
  os::send(control, reply, os::Blocking::yes);
  if (reply.changed_module != 0) ::_exit(EXIT_FAILURE);

  set_up_unwinder();
  become_server(std::move(control), std::make_shared<os::Descriptor>(request->heap_file), request->host);
}

}  // namespace

constinit const os::SpawnEntry spawn_entry{os::SpawnEntry::expected_magic, &serve_spawned};

}  // namespace isopool::detail
