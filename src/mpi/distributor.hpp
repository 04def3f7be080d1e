#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mpi/command_writer.hpp"
#include "mpi/lookahead.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail::mpi {

/// Decides which rank gets a slice and when it has to give it back, and remembers what each holds. Only that
/// rank knows whether a slice has started, so cancelling one is a question to it.
class Distributor {
 public:
  Distributor(Scheduler& scheduler, PoolId pool, std::size_t ranks);

  [[nodiscard]] CommandWriter& commands_for(std::size_t rank) noexcept ISOPOOL_LOCKED {
    return ranks_[rank].commands;
  }
  /// Writes commands for as much of the backlog as the ranks have room for.
  void distribute(Clock::time_point now) ISOPOOL_LOCKED;
  [[nodiscard]] std::size_t count_running(const Lane& lane) const noexcept ISOPOOL_LOCKED;
  /// As in `Runner::Occupancy`.
  [[nodiscard]] std::size_t count_workers() const noexcept ISOPOOL_LOCKED;

  /// The next `distribute()` is to look at that lane.
  void note_change(Lane& lane) ISOPOOL_LOCKED;
  /// Tells the rank that holds a stream how far its task may go.
  void send_flow(const Job& job) ISOPOOL_LOCKED;

  // Questions are numbered in the order of asking.

  /// Passes the interruption of one job on to the ranks, or the interruptions and flows of all.
  void ask_to_withdraw(const Job& job) ISOPOOL_LOCKED;
  void update_all() ISOPOOL_LOCKED;
  /// Asks the rank that holds a single job, unless the answer is known.
  void ask_if_started(const Job& job) ISOPOOL_LOCKED;
  [[nodiscard]] bool has_started(const Job& job) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] bool has_questions() const noexcept ISOPOOL_LOCKED { return !open_questions_.empty(); }
  [[nodiscard]] QuestionId next_question() const noexcept ISOPOOL_LOCKED { return next_question_; }
  [[nodiscard]] bool are_answered(QuestionId first, QuestionId end) const noexcept ISOPOOL_LOCKED {
    return open_questions_.lower_bound(first) == open_questions_.lower_bound(end);
  }

  // What the ranks report.

  void note(std::size_t rank, const report::Workers& workers) noexcept ISOPOOL_LOCKED;
  void note(const report::Answer& answer) noexcept ISOPOOL_LOCKED;
  void note(std::size_t rank, const report::Time& time, Clock::time_point now) noexcept ISOPOOL_LOCKED {
    ranks_[rank].clock.observe(time.sent, now, time.least_delay);
  }
  void note(const report::Attempts& attempts, std::string output, std::string error_output,
            Clock::time_point now) noexcept ISOPOOL_LOCKED;
  void note(const report::Lost& lost, const std::exception_ptr& loss) noexcept ISOPOOL_LOCKED;
  [[nodiscard]] const Slice& slice_of(SliceId slice) noexcept ISOPOOL_LOCKED { return find(slice)->slice; }
  /// Returns the items that it is about, which the rank no longer holds.
  [[nodiscard]] Slice note(const report::Outcome& outcome, Clock::time_point now) noexcept ISOPOOL_LOCKED;

 private:
  /// A slice that a rank holds, until its last item is reported.
  struct SentSlice {
    Slice slice;
    ItemIndex unreported;
    Clock::time_point sent;
    bool has_started = false;  // as far as the rank has been asked
    bool is_recalled = false;
  };

  struct Rank {
    [[nodiscard]] bool has_idle_worker() const noexcept { return held.size() < workers.ready; }

    CommandWriter commands;
    report::Workers workers{};
    Lookahead lookahead{};
    ClockOffset clock{};
    std::map<SliceId, SentSlice> held{};       // oldest first
    std::map<SliceId, SentSlice> dedicated{};  // the same for dedicated lanes, which take none of its workers
    std::size_t lanes = 0;
  };

  struct RemoteLane {
    std::shared_ptr<Lane> lane;
    std::size_t rank;
    std::size_t held = 0;
  };
  /// The ticket of a job that a rank has given back. That of one that was never sent is zero.
  static constexpr SliceId given_back = UINT64_MAX;

  void send(std::size_t number, const Slice& slice, Clock::time_point now) ISOPOOL_LOCKED;
  void serve(RemoteLane& remote, Clock::time_point now) ISOPOOL_LOCKED;
  /// Visits the slices that ranks hold, from the newest, or a worker that is set free would start the next
  /// one.
  template <class Visit>
  void for_each_held(Visit visit) ISOPOOL_LOCKED;
  void ask_to_withdraw(SliceId slice, const Job& job) ISOPOOL_LOCKED;
  /// Nobody waits for the answers.
  void recall_later_than(StartOrder order) ISOPOOL_LOCKED;

  template <class HasRoom>
  void send_in_turn(Clock::time_point now, HasRoom has_room) ISOPOOL_LOCKED;
  void recall_stranded(Clock::time_point now) ISOPOOL_LOCKED;
  void ask(SliceId slice, Interruption how) ISOPOOL_LOCKED;
  [[nodiscard]] Rank& holder_of(SliceId slice) noexcept ISOPOOL_LOCKED {
    return ranks_[slice % ranks_.size()];
  }
  /// Null unless a rank holds it.
  [[nodiscard]] SentSlice* find(SliceId slice) noexcept ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  std::vector<Rank> ranks_ ISOPOOL_GUARDED_BY(pool_lock);
  std::map<LaneId, RemoteLane> lanes_ ISOPOOL_GUARDED_BY(pool_lock);  // the dedicated ones
  std::set<LaneId> changed_lanes_ ISOPOOL_GUARDED_BY(pool_lock);
  std::size_t next_rank_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  StartOrder latest_sent_ ISOPOOL_GUARDED_BY(pool_lock);   // of the slices that are held and not recalled
  std::uint64_t spare_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // as last commanded
  SliceId slices_sent_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  QuestionId next_question_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::set<QuestionId> open_questions_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline next_array_sweep_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
};

}  // namespace isopool::detail::mpi
