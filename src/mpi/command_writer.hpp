#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "isopool/detail/codec/task_entry.hpp"
#include "mpi/clock_offset.hpp"
#include "mpi/message.hpp"
#include "mpi/protocol.hpp"
#include "schedule/backlog.hpp"

namespace isopool::detail::mpi {

/// Writes a pool's commands for one rank, and remembers which tasks, arrays and host functions that rank has
/// been sent.
class CommandWriter {
 public:
  CommandWriter(PoolId pool, bool is_sandboxed)
      : message_{pool, Message::Purpose::first_commands}, is_sandboxed_(is_sandboxed) {}

  void add(const Command& command) { message_.put(command); }
  /// The initializer may be null.
  void add_open(command::Open open, const TaskEntry* initializer, const Payload& payload,
                const Payload& settings);
  void add_run(SliceId id, const Slice& slice, Interruption interruption, const ClockOffset& clock,
               const std::optional<StreamFlow>& flow);
  void add_reply(HostCallId id, const EncodedHostCall& call);
  /// Has the rank free its copies of the arrays that nobody here holds any more.
  void free_unused_arrays();

  /// About how many bytes `add_run` would send.
  [[nodiscard]] std::size_t bytes_to_send(const Slice& slice) const;

  [[nodiscard]] bool empty() const noexcept { return message_.text.empty(); }
  [[nodiscard]] Message take();
  /// The rank has let go of a host function. Returns the hold that was kept for it, if that ends.
  [[nodiscard]] std::shared_ptr<Extent> note(const report::Released& released);
  [[nodiscard]] bool has_lent(FunctionId function) const noexcept { return lent_.contains(function); }
  /// Returns all such holds, once the rank has closed.
  [[nodiscard]] auto take_lent_functions() noexcept { return std::exchange(lent_, {}); }

 private:
  struct LentFunction {
    std::shared_ptr<Extent> function;
    std::uint64_t mentions = 0;  // that the rank has not released
  };

  TaskId define(const TaskEntry* task);
  void define(const std::shared_ptr<Extent>& array);

  Message message_;
  bool is_sandboxed_;
  std::unordered_set<TaskId> tasks_;
  std::map<std::weak_ptr<Extent>, ArrayId, std::owner_less<>> arrays_;
  ArrayId next_array_ = 0;
  std::unordered_map<FunctionId, LentFunction> lent_;
};

}  // namespace isopool::detail::mpi
