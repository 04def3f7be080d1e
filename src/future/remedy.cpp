#include "future/remedy.hpp"

#include <algorithm>
#include <cstdio>
#include <string>

#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "future/running_host_call.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {
namespace {

using Purpose = UserWait::Purpose;

/// Returns the remedy for the first shutdown or exit that waits for a pool for which `applies` holds.
template <class Predicate>
std::optional<Remedy> remedy_at_shutdown(std::span<const UserWait> waits, std::span<const StalledPool> pools,
                                         Remedy::Kind kind, Predicate applies) {
  for (std::size_t i = 0; i != waits.size(); ++i) {
    for (const auto& [pool, stall] : pools) {
      if ((waits[i].purpose == Purpose::exit || waits[i].pool == pool) && applies(waits[i], stall))
        return Remedy{kind, i, pool};
    }
  }
  return std::nullopt;
}

/// Fails the wait that is likeliest to be the cause: that of a thread which has left a stream full, or else
/// one in a task or callback. Of those it is the latest, since the others tend to wait for that.
std::optional<Remedy> fail_one_wait(std::span<const UserWait> waits, std::span<const StalledPool> pools) {
  std::optional<Remedy> chosen;
  int highest_rank = 0;
  for (std::size_t i = 0; i != waits.size(); ++i) {
    if (waits[i].purpose != Purpose::result) continue;
    Remedy remedy{Remedy::Kind::fail_wait, i};
    for (const auto& [pool, stall] : pools) {
      const auto own = std::ranges::find(stall.streams, waits[i].thread, &WatchedPool::FullStream::reader);
      if (own != stall.streams.end()) remedy.full_stream = *own;
      if (stall.spare_failure) remedy.spare_failure = stall.spare_failure;
    }
    if (const int rank = remedy.full_stream ? 2 : waits[i].is_in_user_code ? 1 : 0; rank >= highest_rank) {
      highest_rank = rank;
      chosen = std::move(remedy);
    }
  }
  return chosen;
}

std::string cause_and_cure(const Remedy& remedy) {
  if (remedy.full_stream && remedy.full_stream->is_on_actor) {
    return "It has left an actor's stream unread, and the actor takes no other call until that ends; read "
           "the stream to its end or destroy it first";
  }
  if (remedy.spare_failure) {
    return "Every worker of a pool waits too, and a spare one could not be started (" +
           describe(remedy.spare_failure) + "); give the pool more workers";
  }
  if (remedy.full_stream)
    return "It has left a stream unread; read the stream to its end or destroy it first";
  return "Look for a promise that is set only after this wait, a lock that a task needs, a stream that "
         "nobody reads, or tasks that wait for each other";
}

}  // namespace

std::optional<Remedy> choose_remedy(std::span<const UserWait> waits, std::span<const StalledPool> pools,
                                    bool has_other_waits) {
  using Kind = Remedy::Kind;
  using Stall = WatchedPool::Stall;
  if (waits.empty()) return std::nullopt;
  if (const auto busy = std::ranges::find_if(waits, &UserWait::has_own_work); busy != waits.end())
    return Remedy{Kind::run_own_work, static_cast<std::size_t>(busy - waits.begin())};

  std::optional<Remedy> spare;
  for (const auto& [pool, stall] : pools) {
    if (stall.can_add_spare) spare = {Kind::add_spare, 0, pool};
  }
  const std::optional<Remedy> failure = fail_one_wait(waits, pools);
  // A thread that waits for anything but a shutdown may read its streams once it has that.
  if (spare && (failure || has_other_waits)) return spare;

  if (const auto host = std::ranges::find_if(waits, &UserWait::holds_up_host_calls); host != waits.end())
    return Remedy{Kind::refuse_host_calls, static_cast<std::size_t>(host - waits.begin())};

  const auto has_streams = [](const UserWait& /*wait*/, const Stall& stall) {
    return !stall.streams.empty();
  };
  if (auto cut = remedy_at_shutdown(waits, pools, Kind::cut_streams, has_streams)) return cut;
  const auto is_abandoned = [](const UserWait& wait, const Stall& stall) {
    return wait.purpose != Purpose::shutdown && stall.awaits_promise;
  };
  if (auto cancel = remedy_at_shutdown(waits, pools, Kind::abandon_promises, is_abandoned)) return cancel;
  if (failure || spare) return failure ? failure : spare;
  const auto awaits_inputs = [](const UserWait& /*wait*/, const Stall& stall) { return stall.awaits_inputs; };
  if (auto fail = remedy_at_shutdown(waits, pools, Kind::fail_awaiting, awaits_inputs)) return fail;
  return waits.front().has_reported ? std::nullopt : std::optional(Remedy{Kind::report});
}

void report_hang() noexcept {
  static_cast<void>(std::fputs(
      "isopool: deadlock: a shutdown or a loop must wait for the tasks that are running, but they and all "
      "other threads wait for ever. Look for a lock or a std::promise that a task waits for\n",
      stderr));
}

std::exception_ptr deadlock_error(const Remedy& remedy, const UserWait& wait, const char* awaited) noexcept {
  return make_error([&] {
    if (remedy.kind == Remedy::Kind::fail_awaiting) {
      return Deadlock(
          "this task's inputs can never come: its pool's shutdown waits for it, and every other thread of "
          "the program waits too. Set its promise before the shutdown, or pass cancel_futures");
    }
    return Deadlock(std::string(RunningHostCall::current != nullptr ? "a host function"
                                : wait.is_in_user_code              ? "a task or callback"
                                                                    : "this thread") +
                    " would wait for " + awaited +
                    " for ever, since every other thread of the program waits too. " +
                    cause_and_cure(remedy));
  });
}

}  // namespace isopool::detail
