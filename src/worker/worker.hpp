#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "os/idle_history.hpp"
#include "schedule/task_context.hpp"
#include "worker/host_link.hpp"
#include "worker/loaded_values.hpp"
#include "worker/memory_limit.hpp"
#include "worker/messages.hpp"
#include "worker/output_capture.hpp"
#include "worker/parent_link.hpp"
#include "worker/remote_heap.hpp"
#include "worker/ring_emitter.hpp"
#include "worker/task_resolver.hpp"

namespace isopool::detail {

/// The life of a worker process: initialize, then take calls until it retires or is killed.
class Worker final : TaskContext {
 public:
  Worker(const WorkerSpec& spec, WorkerId id, ParentLink& link, std::shared_ptr<RemoteHeap> heap,
         os::Descriptor descriptor_socket);

  /// Returns when the worker is to end in order.
  void run();

 private:
  friend class SliceRun;

  [[nodiscard]] bool stop_requested() const noexcept override;
  [[nodiscard]] std::uint64_t tag() const noexcept override;
  [[nodiscard]] std::shared_ptr<EmitTarget> open_emitter(SaveValue save) override;

  /// An actor's worker stays, since its object could not come along. Returns whether this one goes.
  bool retire() noexcept;
  void initialize();
  void call_initializer();
  /// Returns when the worker is to take no more. An actor's first call runs this again, for all later ones.
  void take_calls();
  [[nodiscard]] bool take_call();
  [[nodiscard]] bool has_neglected_zombie() noexcept;
  /// A process that a task forked must not carry on as a second worker.
  void exit_if_forked() const noexcept;

  const WorkerSpec& spec_;
  ParentLink& link_;
  std::shared_ptr<RemoteHeap> heap_;
  std::vector<Word> record_;  // of the current call; reserved before `memory_limit` applies
  TaskResolver tasks_;
  LoadedValues values_{link_, spec_.memory_limit != 0};
  const bool is_actor_;
  DescriptorLink descriptors_;
  HostLink host_{link_, *heap_, descriptors_};
  OutputCapture capture_;
  MemoryLimit memory_limit_;
  std::uint32_t epoch_;
  std::size_t tasks_left_;
  pid_t last_zombie_ = 0;
  os::IdleHistory idle_history_;

  Ticket ticket_ = 0;
  std::shared_ptr<RingEmitter> emitter_;  // while the task of a stream runs
  bool was_stopped_ = false;              // a stop was requested before this call was posted

  std::vector<Word> outcome_record_;
  Writer result_;
};

}  // namespace isopool::detail
