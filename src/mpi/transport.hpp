#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mpi/communicator.hpp"
#include "mpi/flow_control.hpp"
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

  Transport(Communicator& communicator, Heartbeat& heartbeat);

  /// A message to this rank itself shares its blocks instead of copying them.
  void send(int rank, Message message);
  /// Moves all transfers along.
  void advance();
  [[nodiscard]] bool has_arrivals() const noexcept { return !arrived_.empty(); }
  /// Returns the messages that have arrived whole.
  [[nodiscard]] std::vector<Arrival> take_arrivals() noexcept;
  /// Whether that rank has taken or sent a part of a long message in the last `advance()`.
  [[nodiscard]] bool is_busy(std::size_t rank) const noexcept { return peers_[rank].is_busy; }

  /// Ends the transfers with a rank that is given up. Later messages to it and from it are dropped.
  void disconnect(int rank);
  [[nodiscard]] bool is_disconnected(int rank) noexcept { return peer_of(rank).is_disconnected; }

  /// A transfer stands still between calls of `advance()`.
  [[nodiscard]] bool is_transferring() const noexcept;
  /// Whether a message or a part of one has been sent or received since the last call.
  [[nodiscard]] bool take_news() noexcept { return std::exchange(has_news_, false); }

 private:
  struct Piece {
    std::span<std::byte> bytes;
    Request request{};
  };
  /// On the wire, a message is a head and then whatever did not fit into that, both in pieces. The first
  /// piece has a tag of its own, since the receiver must look for it.
  struct Transfer {
    std::vector<std::byte> head;
    std::optional<Message> message{};  // for the receiver, once the head is whole
    std::vector<Piece> pieces{};
    std::size_t begun = 0;  // of those
    std::size_t finished = 0;
  };
  /// What is under way in one direction.
  struct TransferQueue {
    [[nodiscard]] bool empty() const noexcept { return transfers.empty() && receipts.empty(); }

    std::deque<Transfer> transfers;  // oldest first
    std::deque<Request> receipts;    // these go the other way
    FlowControl flow;
  };
  struct Peer {
    int rank = 0;
    TransferQueue outgoing{};
    TransferQueue incoming{};
    bool is_busy = false;
    bool is_disconnected = false;
  };

  [[nodiscard]] Peer& peer_of(int rank) noexcept { return peers_[static_cast<std::size_t>(rank)]; }
  static void add_pieces(Transfer& transfer, std::span<std::byte> bytes);
  static void add_pieces_of_body(Transfer& transfer, bool writable);
  /// Returns whether it has succeeded. If it has failed, the rank is given up.
  [[nodiscard]] bool is_done(Request& request, int rank);
  /// Returns whether the oldest open piece has just been finished.
  [[nodiscard]] bool finish_piece(Transfer& transfer, int rank);
  void note_busy(Peer& peer);
  void advance_sending(Peer& peer);
  void send_pieces(Peer& peer);
  void accept_heads();
  [[nodiscard]] bool try_accept_heads(int sender);
  void advance_receiving(Peer& peer);
  [[nodiscard]] bool receive_message(Peer& peer);
  [[nodiscard]] bool receive_pieces(Peer& peer);

  Communicator& communicator_;
  Heartbeat& heartbeat_;
  std::vector<Peer> peers_;  // by rank; the other ranks know only rank 0
  std::vector<Arrival> arrived_;
  bool has_news_ = false;
  bool asks_each_rank_ = communicator_.rank() != 0;
};

}  // namespace isopool::detail::mpi
