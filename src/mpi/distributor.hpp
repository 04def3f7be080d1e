#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mpi/command_writer.hpp"
#include "mpi/lookahead.hpp"
#include "mpi/open_items.hpp"
#include "mpi/rank_loss.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail::mpi {

/// Decides which rank gets a slice and when it has to give it back, and remembers what each holds. Only that
/// rank knows whether a slice has started, so cancelling one is a question to it.
class Distributor {
 public:
  /// Takes the ranks in words, as in "rank 2 (host node17)".
  Distributor(Scheduler& scheduler, PoolId pool, std::vector<std::string> ranks);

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

  // What the ranks report. Each of these throws BadReport, and changes nothing, unless the report fits what
  // that rank holds. A slice that it returns has no job if that has been settled without the rank.

  void note(std::size_t rank, const report::Workers& workers) noexcept ISOPOOL_LOCKED;
  void note(std::size_t rank, const report::Answer& answer) ISOPOOL_LOCKED;
  void note(std::size_t rank, const report::Time& time, Clock::time_point now) noexcept ISOPOOL_LOCKED;
  void note(std::size_t rank, const report::Attempts& attempts, std::string output, std::string error_output,
            Clock::time_point now) ISOPOOL_LOCKED;
  void note(std::size_t rank, const report::Lost& lost, const std::exception_ptr& loss) ISOPOOL_LOCKED;
  /// Returns the items that it is about, which the rank no longer holds.
  [[nodiscard]] Slice note(std::size_t rank, const report::Outcome& outcome,
                           Clock::time_point now) ISOPOOL_LOCKED;
  [[nodiscard]] Slice caller_of(std::size_t rank, const report::CalledHost& called) ISOPOOL_LOCKED;
  /// Returns the job of a stream, or null.
  [[nodiscard]] Job* stream_job(std::size_t rank, SliceId slice) ISOPOOL_LOCKED;
  /// Puts items that may have run back in the backlog, at the cost of one of their retries.
  void retry(const Slice& items) noexcept ISOPOOL_LOCKED;

  // Ranks that say nothing. The first two of these may close questions.

  /// Retries or fails all that the rank holds, and sends it no more.
  void lose(const RankLoss& loss) ISOPOOL_LOCKED;
  /// Settles the slices and closes the questions that are past their time, if their rank does not answer.
  /// Returns whether it has settled a slice or closed a question.
  [[nodiscard]] bool abandon_overdue(Clock::time_point now) ISOPOOL_LOCKED;
  /// A part of a long message has moved. That counts as an answer, since the real one may be behind it.
  void note_busy(std::size_t rank, Clock::time_point now) noexcept ISOPOOL_LOCKED;

  /// A rank that answers within this is left to end an overdue slice, since it can say where that was stuck.
  static constexpr std::chrono::milliseconds patience_when_overdue{500};

 private:
  /// A slice that a rank holds, until its last item is reported.
  struct SentSlice {
    Slice slice;
    OpenItems open;
    Clock::time_point sent;
    bool has_started = false;  // as far as the rank has been asked
    bool is_recalled = false;
  };
  using SentSlices = std::map<SliceId, SentSlice>;  // oldest first

  /// A slice that has been settled, though its rank may yet report on it.
  struct AbandonedSlice {
    OpenItems open;
    bool is_group;
    bool takes_worker;
  };

  struct Rank {
    /// Counts the slices that its workers have to get through.
    [[nodiscard]] std::size_t load() const noexcept { return held.size() + abandoned_load; }
    [[nodiscard]] bool has_idle_worker() const noexcept { return load() < workers.ready; }

    std::string location;
    CommandWriter commands;
    report::Workers workers{};
    Lookahead lookahead{};
    ClockOffset clock{};
    SentSlices held{};
    SentSlices dedicated{};  // the same for dedicated lanes, which take none of its workers
    std::map<SliceId, AbandonedSlice> abandoned{};
    std::size_t abandoned_load = 0;
    std::size_t lanes = 0;
    Deadline next_overdue = never;             // nothing is overdue before this
    std::optional<Clock::time_point> asked{};  // when it was first asked something since its last report
    bool is_lost = false;
  };

  struct OpenQuestion {
    SliceId slice;
    Deadline limit;  // its job's, which holds even if the slice ends before the answer comes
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
  void ask(SliceId slice, Interruption how, Clock::time_point now = Clock::now()) ISOPOOL_LOCKED;
  [[nodiscard]] Rank& holder_of(SliceId slice) noexcept ISOPOOL_LOCKED {
    return ranks_[slice % ranks_.size()];
  }
  /// Null unless a rank holds it.
  [[nodiscard]] SentSlice* find(SliceId slice) noexcept ISOPOOL_LOCKED;
  /// Null if it is abandoned. Throws BadReport unless that rank has yet to report on those items.
  [[nodiscard]] SentSlice* find_open(std::size_t rank, SliceId slice, ItemIndex first,
                                     ItemIndex count) ISOPOOL_LOCKED;
  /// Returns it. Its rank no longer counts as holding it.
  SentSlice forget(SliceId slice) noexcept ISOPOOL_LOCKED;
  /// Spares are on the last rank that is not lost, where their indexes follow those of all other workers.
  [[nodiscard]] std::size_t rank_for_spares() const noexcept ISOPOOL_LOCKED;

  void settle_lost(const SentSlice& held, const RankLoss& loss) ISOPOOL_LOCKED;
  [[nodiscard]] bool abandon_overdue(Rank& rank, Clock::time_point now) ISOPOOL_LOCKED;
  void abandon(SliceId id, Clock::time_point now) ISOPOOL_LOCKED;

  Scheduler& scheduler_;
  std::vector<Rank> ranks_ ISOPOOL_GUARDED_BY(pool_lock);
  std::map<LaneId, RemoteLane> lanes_ ISOPOOL_GUARDED_BY(pool_lock);  // the dedicated ones
  std::set<LaneId> changed_lanes_ ISOPOOL_GUARDED_BY(pool_lock);
  std::size_t next_rank_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  StartOrder latest_sent_ ISOPOOL_GUARDED_BY(pool_lock);   // of the slices that are held and not recalled
  std::uint64_t spare_ ISOPOOL_GUARDED_BY(pool_lock) = 0;  // as last commanded
  SliceId slices_sent_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  QuestionId next_question_ ISOPOOL_GUARDED_BY(pool_lock) = 0;
  std::map<QuestionId, OpenQuestion> open_questions_ ISOPOOL_GUARDED_BY(pool_lock);
  Deadline next_array_sweep_ ISOPOOL_GUARDED_BY(pool_lock) = at_once;
};

}  // namespace isopool::detail::mpi
