#include "mpi/heartbeat.hpp"

#include <algorithm>
#include <chrono>
#include <new>
#include <ranges>
#include <span>
#include <utility>

#include "future/describe.hpp"
#include "future/sleeper.hpp"
#include "mpi/backoff.hpp"
#include "os/signals.hpp"

namespace isopool::detail::mpi {
namespace {

/// A rank is given up only after it has missed this many.
constexpr int pulses_in_a_timeout = 8;
/// MPI finds out that a rank is dead as something is sent to it.
constexpr Clock::duration longest_pulse_interval = std::chrono::seconds(1);
/// A rank must learn of a new pool's timeout well within the shortest that is allowed.
constexpr Clock::duration longest_look_interval = std::chrono::milliseconds(25);
/// The loss of rank 0 ends the job, so the others wait this many timeouts for it.
constexpr int timeouts_for_rank_0 = 10;

}  // namespace

Heartbeat::Heartbeat(Communicator& communicator, EventCount& wakeup, bool may_abort)
    : communicator_(communicator), wakeup_(wakeup), may_abort_(may_abort) {
  const int peers_end = communicator.rank() == 0 ? communicator.size() : 1;
  for (int rank = 0; rank != peers_end; ++rank) {
    if (rank == communicator.rank()) continue;
    Peer& peer = (*peers_)[rank];
    if (rank == 0) peer.stamp = Clock::now();
    peer.receiving =
        communicator.receive(std::as_writable_bytes(std::span(&peer.incoming, 1)), rank, Tag::pulse);
  }
  if (peers_->empty()) return;
  const os::SignalsBlocked blocked;
  thread_ = os::Thread("isopool-pulse", [this] { run(); });
}

Heartbeat::~Heartbeat() { stop_thread(); }

void Heartbeat::stop_thread() noexcept {
  is_stopping_ = true;
  changed_.notify();
  thread_.join();
}

void Heartbeat::run() noexcept {
  for (;;) {
    Wait wait = changed_.watch();
    if (is_stopping_) return;
    try {
      const std::lock_guard lock(mutex_);
      wait.deadline =
          Clock::now() + std::min(timeout_.duration() / pulses_in_a_timeout, longest_look_interval);
      beat();
    } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the next beat finds the same loss
    }
    const Sleeper sleeper(&wait);  // the pools say whether they wait for a rank
    sleep_on(wait);
  }
}

void Heartbeat::beat() {
  const Clock::time_point now = Clock::now();
  const Clock::duration since_last_look = now - std::exchange(last_look_, now);
  const int timeouts = communicator_.rank() == 0 ? 1 : timeouts_for_rank_0;
  for (auto& [rank, peer] : *peers_) {
    receive(rank, peer);
    peer.silence.note_look(peer.has_sounded.exchange(false), since_last_look, timeout_);
    // One that has finished owes nothing more, but to take the last pulse.
    const bool is_awaited =
        !peer.has_finished || (has_said_last_words_ && (peer.due || !peer.sending.is_over()));
    if (!is_awaited) peer.silence = {};
    if (peer.silence.has_lasted(timeouts, timeout_))
      lose(rank, {"it was silent for " + describe(timeouts * timeout_.duration())});
  }
  const bool is_time = now >= next_pulse_ && !has_said_last_words_;
  if (is_time)
    next_pulse_ = now + std::min(timeout_.duration() / pulses_in_a_timeout, longest_pulse_interval);
  for (auto& [rank, peer] : *peers_) {
    if (is_time && !peer.is_lost) peer.due = Pulse::Kind::ordinary;
    send(rank, peer);
  }
}

void Heartbeat::receive(int rank, Peer& peer) {
  // Open MPI reads the network only after a test has failed, so it takes a second one to see what came.
  for (int misses = 0; misses != 2 && !peer.is_lost && !peer.has_finished;) {
    if (!peer.receiving.is_over()) {
      ++misses;
      continue;
    }
    if (peer.receiving.has_failed()) return lose(rank, peer.receiving.failure());
    peer.has_sounded = true;
    peer.stamp = rank == 0 ? std::max(peer.stamp, peer.incoming.stamp) : peer.incoming.stamp;
    if (rank == 0) {
      adopt_timeout(peer.incoming.rank_timeout);
      will_abort_ = peer.incoming.will_abort;
      if (peer.incoming.follows_loss) communicator_.note_loss();
    }
    switch (peer.incoming.kind) {
      case Pulse::Kind::ordinary:
        peer.receiving =
            communicator_.receive(std::as_writable_bytes(std::span(&peer.incoming, 1)), rank, Tag::pulse);
        break;
      case Pulse::Kind::last:
        peer.has_finished = true;
        break;
      case Pulse::Kind::dismissal:
        return lose(rank, {.words = "it has given this rank up", .is_dismissal = true});
    }
  }
}

void Heartbeat::send(int rank, Peer& peer) {
  if (!peer.sending.is_over()) return;
  if (peer.sending.has_failed()) return lose(rank, peer.sending.failure());
  if (!peer.due) return;
  peer.outgoing = {timeout_, *std::exchange(peer.due, std::nullopt), communicator_.has_lost_rank(),
                   will_abort_, rank == 0 ? Clock::now() : peer.stamp};
  peer.sending = communicator_.send(std::as_bytes(std::span(&peer.outgoing, 1)), rank, Tag::pulse);
}

void Heartbeat::lose(int rank, LossCause cause) {
  Peer& peer = peers_->at(rank);
  if (peer.is_lost) return;
  communicator_.keep_for_ever(peers_);
  communicator_.note_loss();
  will_abort_ |= may_abort_ && !cause.is_known_dead;
  losses_.push_back({rank, std::move(cause)});
  peer.is_lost = has_losses_ = true;
  peer.due = rank != 0 ? std::optional(Pulse::Kind::dismissal) : std::nullopt;
  wakeup_.notify();
}

/// The silence so far was measured against pulses of another pace.
void Heartbeat::adopt_timeout(Timeout rank_timeout) noexcept {
  if (std::exchange(timeout_, rank_timeout) == rank_timeout) return;
  next_pulse_ = at_once;
  for (Peer& peer : *peers_ | std::views::values) peer.has_sounded = true;
  changed_.notify();
}

void Heartbeat::set_timeout(Timeout rank_timeout) {
  const std::lock_guard lock(mutex_);
  adopt_timeout(rank_timeout);
}

Timeout Heartbeat::timeout() const {
  const std::lock_guard lock(mutex_);
  return timeout_;
}

void Heartbeat::note_sound(int rank) noexcept {
  if (const auto peer = peers_->find(rank); peer != peers_->end())
    peer->second.has_sounded.store(true, std::memory_order_relaxed);
}

void Heartbeat::give_up(int rank, LossCause cause) {
  const std::lock_guard lock(mutex_);
  lose(rank, std::move(cause));
}

std::vector<Heartbeat::Loss> Heartbeat::take_losses() {
  if (!has_losses_) return {};
  const std::lock_guard lock(mutex_);
  has_losses_ = false;
  return std::exchange(losses_, {});
}

bool Heartbeat::is_in_good_standing() {
  if (communicator_.rank() == 0) return true;
  const std::lock_guard lock(mutex_);
  // After a pause of this rank, a dismissal or a shorter timeout may be waiting to be read.
  if (Clock::now() - last_look_ > 2 * longest_look_interval) beat();
  const Peer& rank_0 = peers_->at(0);
  return !rank_0.is_lost && Clock::now() - rank_0.stamp < timeout_.duration();
}

bool Heartbeat::will_abort() const {
  const std::lock_guard lock(mutex_);
  return will_abort_;
}

template <class Condition>
void Heartbeat::beat_until(Condition holds) {
  const auto is_done = [&](Peer& peer) { return peer.is_lost || holds(peer); };
  for (const Backoff backoff;; backoff.pause(changed_.watch())) {
    const std::lock_guard lock(mutex_);
    beat();
    if (std::ranges::all_of(*peers_ | std::views::values, is_done)) return;
  }
}

void Heartbeat::finish() {
  stop_thread();
  // Rank 0 has the last word, so the others hear it for as long as it waits for a silent one.
  if (communicator_.rank() == 0) beat_until([](const Peer& peer) { return peer.has_finished; });
  {
    const std::lock_guard lock(mutex_);
    has_said_last_words_ = true;
    for (Peer& peer : *peers_ | std::views::values) {
      if (!peer.is_lost) peer.due = Pulse::Kind::last;
    }
  }
  beat_until([](Peer& peer) { return peer.has_finished && !peer.due && peer.sending.is_over(); });
}

}  // namespace isopool::detail::mpi
