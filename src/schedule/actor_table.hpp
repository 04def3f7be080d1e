#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <unordered_set>

#include "schedule/backlog.hpp"

namespace isopool::detail {

/// What a pool knows of one actor. Its first job is its construction. The pool's lock guards all but
/// `is_alive`.
struct ActorState : boost::intrusive::list_base_hook<>, std::enable_shared_from_this<ActorState> {
  /// Whether a job may go to its worker: no call before the object exists, and none past one that waits.
  [[nodiscard]] bool has_next() const noexcept {
    if (backlog.items() == 0) return false;
    const Job& next = *backlog.peek(1).job;
    return (is_constructed || next.extras->constructs_actor) &&
           (awaiting.empty() || next.order() < awaiting.begin()->first);
  }

  static constinit inline std::atomic<std::uint64_t> actors_made = 0;

  const std::uint64_t serial = ++actors_made;
  std::atomic<bool> is_alive = true;
  Backlog backlog;
  std::map<std::uint64_t, Job*> awaiting;  // by order: those with `after` arguments
  std::size_t unfinished = 0;
  bool is_listed = false;
  bool is_constructed = false;
  bool is_closed = false;   // its last handle has gone
  std::exception_ptr loss;  // an ActorLost
  /// The Runner's name for its worker. Zero until that has been asked for.
  std::int64_t place = 0;
};

/// The actors that have a worker or are to get one, and those of them that the Runner must look at. An idle
/// one costs nothing.
class ActorTable {
 public:
  ActorTable() = default;
  ActorTable(const ActorTable&) = delete;
  ActorTable& operator=(const ActorTable&) = delete;
  ~ActorTable() { changed_.clear(); }

  /// Of a job of an actor, which its construction lists here. If this throws, the job has not been counted.
  void note_submission(Job& job, std::uint64_t order, bool is_awaiting);
  void note_ending(const Job& job, Status ending) noexcept;
  /// `submitted` and the three endings. To the user these jobs are no tasks.
  [[nodiscard]] const PoolStats& constructions() const noexcept { return constructions_; }

  void remove(ActorState& actor) noexcept {
    if (actor.is_linked()) changed_.erase(changed_.iterator_to(actor));
    actor.is_listed = false;
    actors_.erase(actor.shared_from_this());
  }
  [[nodiscard]] const std::unordered_set<std::shared_ptr<ActorState>>& all() const noexcept {
    return actors_;
  }

  void note_change(ActorState& actor) noexcept {
    if (actor.is_listed && !actor.is_linked()) changed_.push_back(actor);
  }
  [[nodiscard]] bool has_changes() const noexcept { return !changed_.empty(); }
  [[nodiscard]] std::shared_ptr<ActorState> take_changed() noexcept {
    ActorState& actor = changed_.front();
    changed_.pop_front();
    return actor.shared_from_this();
  }

 private:
  std::unordered_set<std::shared_ptr<ActorState>> actors_;
  boost::intrusive::list<ActorState> changed_;
  PoolStats constructions_;
};

[[nodiscard]] inline std::uint64_t& count_of(Status ending, PoolStats& counts) noexcept {
  return ending == Status::succeeded ? counts.succeeded
         : ending == Status::failed  ? counts.failed
                                     : counts.cancelled;
}

/// An ActorLost with that cause, or else a std::bad_alloc.
[[nodiscard]] std::exception_ptr actor_lost(const char* what_happened,
                                            const std::exception_ptr& cause = {}) noexcept;

}  // namespace isopool::detail
