#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "mpi/communicator.hpp"
#include "mpi/heartbeat.hpp"
#include "mpi/message.hpp"

namespace isopool::detail::mpi {

/// Carries messages of any size between ranks, in order between any two. No call waits for another rank, so a
/// slow one holds up only its own messages. For one thread.
class Transport {
 public:
  struct Arrival {
    int sender;
    Message message;
  };

  Transport(Communicator& communicator, Heartbeat& heartbeat) noexcept
      : communicator_(communicator), heartbeat_(heartbeat) {}

  /// A message to this rank itself shares its blocks instead of copying them.
  void send(int rank, Message message);
  /// Moves all transfers along.
  void advance();
  [[nodiscard]] bool has_arrivals() const noexcept { return !arrived_.empty(); }
  /// Returns the messages that have arrived whole.
  [[nodiscard]] std::vector<Arrival> take_arrivals() noexcept;
  /// The ranks that have taken or sent a part of a long message in the last `advance()`.
  [[nodiscard]] const std::set<int>& busy_ranks() const noexcept { return busy_ranks_; }

  /// Ends the transfers with a rank that is given up. Later messages to it and from it are dropped.
  void disconnect(int rank);
  [[nodiscard]] bool is_disconnected(int rank) const noexcept { return disconnected_.contains(rank); }

  /// A transfer stands still between calls of `advance()`.
  [[nodiscard]] bool is_transferring() const noexcept { return !outgoing_.empty() || !incoming_.empty(); }
  /// Whether a message has been sent or received since the last call.
  [[nodiscard]] bool take_news() noexcept { return std::exchange(has_news_, false); }

 private:
  struct Piece {
    std::span<std::byte> bytes;
    Request request{};
  };
  /// On the wire, a message is a head and then the pieces of whatever did not fit into that.
  struct Transfer {
    std::vector<std::byte> head;
    Request head_request;
    std::optional<Message> message{};  // on receipt, once the head has been opened
    std::vector<Piece> pieces{};
    std::size_t begun = 0;  // of those
    std::size_t finished = 0;
  };
  /// Oldest first. None is empty.
  using Queues = std::map<int, std::deque<Transfer>>;

  static void cut_into_pieces(Transfer& transfer, bool writable);
  /// Returns whether it has succeeded. If it has failed, the rank is given up.
  [[nodiscard]] bool is_done(Request& request, int rank);
  [[nodiscard]] bool are_pieces_done(Transfer& transfer, int rank, std::size_t least_telling_size);
  void note_busy(int rank);
  void advance_sending(int rank, std::deque<Transfer>& queue);
  void accept_heads();
  [[nodiscard]] bool try_accept_heads(int sender);
  [[nodiscard]] bool advance_receipt(int sender, Transfer& transfer);

  Communicator& communicator_;
  Heartbeat& heartbeat_;
  Queues outgoing_;
  Queues incoming_;
  std::set<int> disconnected_;
  std::set<int> busy_ranks_;
  std::vector<Arrival> arrived_;
  bool has_news_ = false;
  bool asks_each_rank_ = communicator_.rank() != 0;
};

}  // namespace isopool::detail::mpi
