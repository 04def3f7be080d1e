#include "process/output_watcher.hpp"

namespace isopool::detail {

void OutputWatcher::attach(WorkerId id, PerStream<os::Descriptor> readers) {
  // Only this thread removes a worker.
  WorkerProcess* const worker = [&] {
    const Scheduler::Lock lock(scheduler_);
    return supervisor_.find(id);
  }();
  if (worker == nullptr) return;
  PerStream<std::shared_ptr<OutputPipe>> pipes;
  for (std::size_t stream = 0; stream != pipes.size(); ++stream) {
    const int number = readers[stream].get();
    pipes[stream] =
        std::make_shared<OutputPipe>(std::move(readers[stream]), worker->link.output_count(stream));
    watched_[number] = {id, pipes[stream]};
    events_.add(number);
  }
  const Scheduler::Lock lock(scheduler_);
  worker->item.pipes = pipes;
}

void OutputWatcher::handle(int descriptor, bool has_data) noexcept {
  const auto watched = watched_.find(descriptor);
  if (has_data && read(watched->second)) return;
  events_.remove(descriptor);
  watched_.erase(watched);
}

bool OutputWatcher::read(const Watched& watched) noexcept {
  const Scheduler::Lock lock(scheduler_);
  const WorkerProcess* const worker = supervisor_.find(watched.worker);
  if (worker == nullptr) return false;
  watched.pipe->read();
  const std::uint64_t position = watched.pipe->position();
  // The ring comes second: it then tells of every item that the bytes up to there can belong to.
  collector_.collect();
  if (!worker->item.start) watched.pipe->forget(position);
  return true;
}

}  // namespace isopool::detail
