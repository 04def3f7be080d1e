#include "process/server_session.hpp"

#include <fcntl.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "channel/record.hpp"
#include "heap/descriptor_extent.hpp"
#include "isopool/usable_cpus.hpp"
#include "os/cpu_count.hpp"
#include "os/proc.hpp"
#include "os/thread.hpp"

namespace isopool::detail {
namespace {

bool holds_descriptor(const Initializer& initializer) {
  if (!initializer || !DescriptorExtent::are_any_open()) return false;
  try {
    Writer writer;
    return initializer.encode(writer) != nullptr && writer.holds_descriptor(0);
  } catch (const std::exception&) {
    return false;  // a fork needs no encoding
  }
}

std::shared_ptr<ServerProcess> server_for(const PoolOptions& options) {
  if (options.sandbox) return std::make_shared<ServerProcess>(*options.sandbox, options.start_timeout);
  if (options.fork_server != nullptr) return ForkServerAccess::process_of(*options.fork_server);
  return std::make_shared<ServerProcess>(options.start_method, options.start_timeout);
}

int cpus_per_worker(int workers, const std::optional<RankPlace>& rank) {
  // A quota can only lower it, and takes long to read.
  if (!rank && os::cpus_in_affinity_mask() < 2 * workers) return 1;
  return std::max((rank ? rank->cpus : usable_cpus()) / workers, 1);
}

}  // namespace

ServerSession::ServerSession(const PoolOptions& options, int workers, const ProcessSettings& settings,
                             std::optional<RankPlace> rank)
    : initializer_(options.initializer) {
  spec_.max_tasks = options.max_tasks_per_worker.value_or(std::numeric_limits<std::size_t>::max());
  spec_.memory_limit = options.memory_limit.value_or(0);
  spec_.stack_size = options.stack_size.value_or(os::default_stack_size());
  if (rank) spec_.rank = *rank;
  spec_.is_sandboxed = options.sandbox.has_value();
  if (spec_.is_sandboxed) windows_ = std::make_shared<WindowSet>();
  spec_.idle_timeout = options.idle_timeout;
  spec_.has_chosen_library_threads = options.threads_per_worker.has_value();
  spec_.library_threads =
      options.threads_per_worker ? *options.threads_per_worker : cpus_per_worker(workers, rank);
  list_kept(options.keep_descriptors);  // first, or a descriptor of our own could pass for one of these

  // Only a server that is forked now has the initializer in its memory. It would not have its pipes and
  // sockets.
  const bool inherits_initializer = options.fork_server == nullptr &&
                                    options.start_method == StartMethod::fork &&
                                    !holds_descriptor(initializer_);
  if (initializer_ && inherits_initializer) spec_.initializer = &initializer_;
  server_ = server_for(options);
  if (initializer_ && !inherits_initializer) encode_initializer();
  for (const KeptDescriptor& kept : std::span(spec_.kept).first(spec_.kept_count)) {
    kept_.push_back(os::Descriptor::duplicate(kept.number, "hold on to keep_descriptors"));
  }
  wakeup_ = os::Pipe::create();
  auto [own_end, workers_end] = os::socket_pair();
  descriptor_socket_ = std::move(own_end);
  spec_.held_numbers = {wakeup_.reader.get(), wakeup_.writer.get(), descriptor_socket_.get()};
  socket_ = server_->open_session(spec_, settings, wakeup_.writer, workers_end);
}

os::Transfer ServerSession::send(const ServerCommand& command, os::Blocking blocking,
                                 std::span<const int> descriptors) const noexcept {
  // Its padding holds stray bytes of the program, and a worker is a copy of the server that receives it.
  ServerCommand clean;
  std::ranges::fill(std::as_writable_bytes(std::span(&clean, 1)), std::byte{});
  clean.kind = command.kind;
  clean.worker.index = command.worker.index;
  clean.worker.serial = command.worker.serial;
  clean.worker.is_spare = command.worker.is_spare;
  clean.samples_memory = command.samples_memory;
  return os::send(socket_, clean, blocking, descriptors);
}

void ServerSession::start_worker(WorkerId id, std::vector<int> descriptors) const {
  for (const os::Descriptor& kept : kept_) descriptors.push_back(kept.get());
  const os::Transfer transfer = send({ServerCommand::Kind::start, id}, os::Blocking::no, descriptors);
  if (transfer == os::Transfer::failed || transfer == os::Transfer::would_block) {
    throw os::system_error("write to its fork server's socket");
  }
}

void ServerSession::list_kept(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  if (numbers.size() > most_kept_descriptors) {
    throw std::invalid_argument("isopool: keep_descriptors can name at most " +
                                std::to_string(most_kept_descriptors) + " descriptors, not " +
                                std::to_string(numbers.size()));
  }
  for (const int number : numbers) {
    const int flags = ::fcntl(number, F_GETFD);
    if (flags < 0 || os::is_stand_in(number)) {
      throw std::invalid_argument("isopool: keep_descriptors names " + std::to_string(number) +
                                  ", which is not open");
    }
    spec_.kept[spec_.kept_count++] = {number, flags & FD_CLOEXEC};
  }
}

void ServerSession::encode_initializer() {
  Writer writer;
  const TaskEntry* const entry = initializer_.encode(writer);
  const TaskRef task = entry != nullptr ? server_->code()->reference_to(*entry) : TaskRef();
  if (!task) {
    throw std::invalid_argument(
        "isopool: with a fork_server or StartMethod::spawn the initializer must be a task that the server "
        "knows: a function registered with ISOPOOL_TASK, a lambda without captures, or a serializable "
        "function object");
  }
  initializer_payload_ = writer.finish();
  std::vector<Word> record;
  encode_call({.entry = task, .task = {0, initializer_payload_.size()}}, initializer_payload_, record);
  const Bytes bytes = std::as_bytes(std::span(record));
  initializer_call_ = server_->heap()->allocate(bytes.size(), Use::scratch);
  std::ranges::copy(bytes, initializer_call_->map(true));
  spec_.initializer_call = initializer_call_->region;
  if (!spec_.is_sandboxed) return;
  initializer_loans_.task = task;
  initializer_loans_.add(initializer_payload_, {0, initializer_payload_.size()});
  initializer_loans_.loans[initializer_call_->region.offset] = {initializer_call_, {Range{0, bytes.size()}}};
}

}  // namespace isopool::detail
