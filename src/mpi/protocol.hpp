// What a pool on rank 0 and its RankPool on each rank write to each other. A message is a run of these, each
// followed by the parts that its comment lists. All ranks run one program, so they travel as their bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <variant>

#include "isopool/detail/codec/argument_counter.hpp"
#include "isopool/detail/future/job.hpp"
#include "isopool/timeout.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail::mpi {

/// Names a slice for as long as a rank holds it.
using SliceId = std::uint64_t;
/// The serial of a task's identity on rank 0.
using TaskId = std::uint64_t;
/// The serial of a lane on rank 0, which is zero for the pool's own.
using LaneId = std::uint64_t;
using ArrayId = std::uint64_t;
using QuestionId = std::uint64_t;
/// The name of a host function on rank 0. No ArrayId is as large.
using FunctionId = std::uint64_t;
/// Names a call to one, while its worker waits for the reply.
using HostCallId = std::uint64_t;

/// A report does not fit what its rank holds. Its words follow "it reported".
class BadReport : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace command {

/// Then: the initializer's payload, and a payload of the process settings and the options.
struct Open {
  int workers = 0;
  int first_worker_index = 0;
  int cpus = 0;            // its share of its host's
  bool spawns = false;     // a server of its own, in place of the rank's
  TaskId initializer = 0;  // zero for none
};

/// Comes before the task's first use. Then: its name, and a payload of its CodeId.
struct DefineTask {
  TaskId task = 0;
};

/// Comes before the array's first use. Then: the array.
struct StoreArray {
  ArrayId array = 0;
};

struct FreeArray {
  ArrayId array = 0;
};

/// Consecutive items whose arguments have one size. With a counter, they all share the first one's bytes.
struct AlikeItems {
  std::size_t offset = 0;  // of the first
  std::size_t size = 0;
  ItemIndex count = 0;
};

/// Then: an ArrayId or a FunctionId for each attachment, with its mentions if the pool is sandboxed; an
/// excerpt of the job's payload; and AlikeItems until each item has its place in that.
struct Run {
  SliceId slice = 0;
  TaskId task = 0;
  TaskId named_task = 0;        // as in JobExtras, or zero
  std::size_t first_index = 0;  // of its items in their map
  TaskTerms terms;         // its deadline is on the rank's clock, and its retries are those that are left
  bool has_begun = false;  // as in Slice
  Interruption interruption = Interruption::none;  // so far; only one that has begun is sent despite it
  std::size_t task_size = 0;
  ItemIndex items = 0;
  std::uint32_t arrays = 0;
  ItemIndex chunk_size = 0;  // of the map's ChunkSizer; zero for a single call
  std::uint64_t map = 0;     // the serial of that
  bool adapts = false;
  LaneId lane = 0;
  bool sets_up_lane = false;
  ArgumentCounter counter{};  // if it is set, one offset follows
  std::optional<StreamFlow> stream{};
};

struct RaiseFlow {
  SliceId slice = 0;
  StreamFlow flow;
};

/// Answers a CalledHost. Then: the payload of the value or the exception.
struct Reply {
  HostCallId call = 0;
  EncodedHostCall::Outcome outcome{};
};

/// Comes once the rank holds no call of it.
struct EndLane {
  LaneId lane = 0;
};

/// As `Lane::spare`.
struct Spare {
  std::uint64_t serial = 0;
};

/// Interrupts a slice, or with `none` only asks about it.
struct Question {
  QuestionId question = 0;
  SliceId slice = 0;
  Interruption how = Interruption::none;
};

/// Comes once the rank holds no slice, and may come again with `kill` set.
struct Close {
  bool kill = false;
};

/// Ends each message.
struct Time {
  Clock::time_point sent;
};

}  // namespace command

using Command = std::variant<command::Open, command::DefineTask, command::StoreArray, command::FreeArray,
                             command::Run, command::Question, command::Close, command::Time,
                             command::RaiseFlow, command::EndLane, command::Spare, command::Reply>;

namespace report {

/// Then, if it failed: the exception's payload.
struct Opened {
  bool failed = false;
};

/// Comes when it changes, and before any outcome that it counts.
struct Workers {
  std::size_t ready = 0;
  std::size_t capacity = 0;  // with those that are starting
  std::uint64_t spare = 0;   // the latest command of that kind that the capacity counts
  WorkerCounts counts;

  friend bool operator==(const Workers&, const Workers&) = default;
};

/// Then: the cause.
struct Broken {};

/// Then: the cause.
struct SpareFailed {};

/// Of some consecutive items, counted from the start of their slice. Then: rows of their results if they
/// succeeded, or one exception's payload if they failed. `cancelled` only says that the rank has let go of
/// them: rank 0 knows whether they are to run elsewhere. A group has just one, as in `Scheduler::settle`.
struct Outcome {
  SliceId slice = 0;
  ItemIndex first = 0;
  ItemIndex count = 0;
  ItemIndex chunk_size = 0;  // how many such items now fit a slice, if the map adapts
  Status ending{};
  /// Its worker has died. It ends as `cancelled`, and rank 0 counts the attempt.
  bool is_to_be_retried = false;
};

/// Of an item that has run and is reported; comes before its outcome. Times are on the rank's clock. Then:
/// its output and its error output.
struct Attempts {
  SliceId slice = 0;
  ItemIndex item = 0;
  int count = 0;
  int worker_index = 0;
  pid_t pid = 0;
  Clock::time_point started;
  Clock::time_point finished;
  std::chrono::nanoseconds cpu_time{};
  std::size_t peak_memory = 0;
};

/// Comes before the outcome of its stream. Then: the payload of the value, or of the error that takes its
/// place.
struct Emitted {
  SliceId slice = 0;
  bool is_error = false;
};

/// The task of a stream waits for room. Comes after the values that it counts.
struct Full {
  SliceId slice = 0;
  StreamFlow emitted;
};

/// Comes before the outcome of the item that makes it. Then: the payload of its arguments.
struct CalledHost {
  HostCallId call = 0;
  FunctionId function = 0;
  HostCall::Kind kind{};
  SliceId slice = 0;
  ItemIndex item = 0;         // counted from the start of that
  ItemIndex items = 0;        // with those that wait behind it in the same worker
  bool is_too_large = false;  // for the sandbox, so its payload is left empty
};

/// Nothing on the rank holds that function any more. Another command that names it may be on its way, so this
/// says how many such mentions it has read.
struct Released {
  FunctionId function = 0;
  std::uint64_t mentions = 0;
};

/// Comes before the outcomes that it causes. Then: the message.
struct Lost {
  LaneId lane = 0;
};

/// Comes after the outcomes that its question caused at once.
struct Answer {
  QuestionId question = 0;
  SliceId slice = 0;
  bool has_started = false;
  bool ends_cancelled = false;
};

/// The last report: the rank's workers are gone.
struct Closed {};

/// Ends each message.
struct Time {
  Clock::time_point sent;
  Clock::duration least_delay{};  // of rank 0's messages, by the two clocks
};

}  // namespace report

using Report = std::variant<report::Opened, report::Workers, report::Broken, report::Outcome, report::Answer,
                            report::Closed, report::Attempts, report::Time, report::Emitted, report::Lost,
                            report::Full, report::SpareFailed, report::CalledHost, report::Released>;

}  // namespace isopool::detail::mpi
