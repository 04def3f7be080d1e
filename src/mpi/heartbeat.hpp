// Rank 0 and each other rank send each other small messages, called pulses, to show that they are there.
//
// A thread does nothing else, so a rank is heard while it starts a server or allocates gigabytes. Pulses have
// a tag of their own, so they wait for no long message.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "future/event_count.hpp"
#include "isopool/options.hpp"
#include "mpi/communicator.hpp"
#include "mpi/silence.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {

/// Decides which ranks are given up. The peers of rank 0 are all other ranks, and their only peer is rank 0.
class Heartbeat {
 public:
  struct Loss {
    int rank;
    LossCause cause;
  };

  /// Notifies `wakeup` of each loss. Rank 0 says whether it would end the job by MPI_Abort if a rank froze.
  Heartbeat(Communicator& communicator, EventCount& wakeup, bool may_abort);
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat();

  /// On rank 0. The other ranks learn it from its pulses.
  void set_timeout(Timeout rank_timeout);
  [[nodiscard]] Timeout timeout() const;

  /// Any message shows that its sender is there.
  void note_sound(int rank) noexcept;
  /// The first cause stands. Rank 0 tells that rank, in case it comes back.
  void give_up(int rank, LossCause cause);
  [[nodiscard]] std::vector<Loss> take_losses();
  /// Whether rank 0 has heard this rank so recently that it cannot have given it up for silence.
  [[nodiscard]] bool is_in_good_standing();

  /// Waits until each peer has sent its last pulse or is given up, so that none is left in the communicator.
  void finish();
  /// Whether rank 0 is to end the job by MPI_Abort. Another rank knows once it has parted or is dismissed.
  [[nodiscard]] bool will_abort() const;

 private:
  struct Pulse {
    enum class Kind : std::uint8_t { ordinary, last, dismissal };
    Timeout rank_timeout;
    Kind kind = Kind::ordinary;
    bool follows_loss = false;
    bool will_abort = false;
    Clock::time_point stamp{};  // when the other rank sent it; rank 0 returns the latest that it has read
  };
  struct Peer {
    Silence silence;
    std::atomic<bool> has_sounded = false;  // needs no mutex
    Request sending;
    Request receiving;
    std::optional<Pulse::Kind> due;                      // goes once the one before it has gone
    Clock::time_point stamp = Clock::time_point::min();  // of its latest pulse
    bool has_finished = false;
    bool is_lost = false;
    Pulse outgoing;
    Pulse incoming;
  };

  void run() noexcept;
  void stop_thread() noexcept;
  template <class Condition>
  void beat_until(Condition holds);

  // These need the mutex.
  void beat();
  void receive(int rank, Peer& peer);
  void send(int rank, Peer& peer);
  void lose(int rank, LossCause cause);
  void adopt_timeout(Timeout rank_timeout) noexcept;

  Communicator& communicator_;
  EventCount& wakeup_;
  const bool may_abort_;
  EventCount changed_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_losses_ = false;

  mutable std::mutex mutex_;
  /// By rank. MPI may use the pulses of a lost one for ever.
  const std::shared_ptr<std::map<int, Peer>> peers_ = std::make_shared<std::map<int, Peer>>();
  Timeout timeout_ = PoolOptions().rank_timeout;
  Clock::time_point last_look_ = Clock::now();
  Deadline next_pulse_ = at_once;
  std::vector<Loss> losses_;
  bool will_abort_ = false;
  bool has_said_last_words_ = false;

  os::Thread thread_;
};

}  // namespace isopool::detail::mpi
