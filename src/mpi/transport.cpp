#include "mpi/transport.hpp"

#include <algorithm>
#include <memory>

namespace isopool::detail::mpi {
namespace {

/// A longer text follows its head, which saves copying it twice.
constexpr std::size_t longest_text_in_head = FlowControl::largest_piece;
/// MPI searches the open receives for each message that comes, so there are only enough for what can be
/// unread.
constexpr std::size_t most_open_receives = 2 * FlowControl::capacity / FlowControl::largest_piece;

/// Then: a BlockHeader for each block, and the text if it is short.
struct Header {
  PoolId pool;
  std::size_t text_size;
  std::size_t blocks;
  Message::Purpose purpose;
};

struct BlockHeader {
  std::size_t size;
  Use use;
};

std::vector<std::byte> make_head(const Message& message) {
  Message head;
  head.put(Header{message.pool, message.text.size(), message.blocks.size(), message.purpose});
  for (const Block& block : message.blocks) head.put(BlockHeader{block.size, block.extent->use});
  if (message.text.size() <= longest_text_in_head) head.put_bytes(message.text);
  return std::move(head.text);
}

std::size_t size_of_head(Bytes first_piece) {
  const auto header = Reader(first_piece).read<Header>();
  return sizeof(Header) + header.blocks * sizeof(BlockHeader) +
         (header.text_size <= longest_text_in_head ? header.text_size : 0);
}

/// Gives the message room for the pieces that are still to come.
Message read_head(Bytes head) {
  Reader reader(head);
  const auto header = reader.read<Header>();
  Message message{header.pool, header.purpose};
  for (std::size_t i = 0; i != header.blocks; ++i) {
    const auto block_header = reader.read<BlockHeader>();
    message.blocks.push_back(
        {Heap::current()->allocate(block_header.size, block_header.use), block_header.size});
  }
  message.put_bytes(reader.rest());
  message.text.resize(header.text_size);
  return message;
}

}  // namespace

Transport::Transport(Communicator& communicator, Heartbeat& heartbeat)
    : communicator_(communicator), heartbeat_(heartbeat) {
  const int ranks = communicator.rank() == 0 ? communicator.size() : 1;
  for (int rank = 0; rank != ranks; ++rank) peers_.push_back({rank});
}

/// The sender and the receiver get the same pieces.
void Transport::add_pieces(Transfer& transfer, std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += FlowControl::largest_piece)
    transfer.pieces.push_back(
        {bytes.subspan(done, std::min(bytes.size() - done, FlowControl::largest_piece))});
}

void Transport::add_pieces_of_body(Transfer& transfer, bool writable) {
  Message& message = *transfer.message;
  if (message.text.size() > longest_text_in_head) add_pieces(transfer, message.text);
  for (const Block& block : message.blocks) add_pieces(transfer, {block.extent->map(writable), block.size});
}

void Transport::send(int rank, Message message) {
  Peer& peer = peer_of(rank);
  if (peer.is_disconnected) return;
  has_news_ = true;
  message.fill_gaps();
  if (rank == communicator_.rank()) return arrived_.push_back({rank, std::move(message)});

  Transfer& transfer = peer.outgoing.transfers.emplace_back(Transfer{make_head(message), std::move(message)});
  add_pieces(transfer, transfer.head);
  add_pieces_of_body(transfer, false);
  advance_sending(peer);
}

void Transport::advance() {
  for (Peer& peer : peers_) {
    peer.is_busy = false;
    auto& [transfers, receipts, flow] = peer.outgoing;
    for (; !receipts.empty() && is_done(receipts.front(), peer.rank); receipts.pop_front()) {
      flow.note_receipt();
      note_busy(peer);
    }
    advance_sending(peer);
  }
  accept_heads();
  for (Peer& peer : peers_) advance_receiving(peer);
}

bool Transport::is_transferring() const noexcept {
  return std::ranges::any_of(
      peers_, [](const Peer& peer) { return !peer.outgoing.empty() || !peer.incoming.empty(); });
}

std::vector<Transport::Arrival> Transport::take_arrivals() noexcept {
  has_news_ |= !arrived_.empty();
  return std::exchange(arrived_, {});
}

void Transport::disconnect(int rank) {
  Peer& peer = peer_of(rank);
  peer.is_disconnected = true;
  for (TransferQueue* const queue : {&peer.outgoing, &peer.incoming}) {
    // Only a message with pieces under way must be kept.
    std::deque<Transfer>& transfers = queue->transfers;
    while (!transfers.empty() && transfers.back().begun == transfers.back().finished) transfers.pop_back();
    if (!queue->empty()) communicator_.keep_for_ever(std::make_shared<TransferQueue>(std::move(*queue)));
    *queue = {};
  }
}

bool Transport::is_done(Request& request, int rank) {
  if (!request.is_over()) return false;
  if (request.has_failed()) heartbeat_.give_up(rank, request.failure());
  return !request.has_failed();
}

bool Transport::finish_piece(Transfer& transfer, int rank) {
  if (transfer.finished == transfer.begun || !is_done(transfer.pieces[transfer.finished].request, rank))
    return false;
  ++transfer.finished;
  return true;
}

void Transport::note_busy(Peer& peer) {
  heartbeat_.note_sound(peer.rank);
  peer.is_busy = true;
  has_news_ = true;  // a sleep for each receipt would halve the speed
}

void Transport::advance_sending(Peer& peer) {
  auto& [transfers, receipts, flow] = peer.outgoing;
  send_pieces(peer);
  if (receipts.empty() && flow.is_receipt_due())
    receipts.push_back(communicator_.receive({}, peer.rank, Tag::receipt));
  while (!transfers.empty() && finish_piece(transfers.front(), peer.rank)) {
    if (transfers.front().finished == transfers.front().pieces.size()) transfers.pop_front();
  }
}

void Transport::send_pieces(Peer& peer) {
  FlowControl& flow = peer.outgoing.flow;
  for (Transfer& transfer : peer.outgoing.transfers) {
    for (; transfer.begun != transfer.pieces.size(); ++transfer.begun) {
      Piece& piece = transfer.pieces[transfer.begun];
      if (!flow.has_room_for(piece.bytes.size())) return;
      flow.note_piece(piece.bytes.size());
      piece.request =
          communicator_.send(piece.bytes, peer.rank, transfer.begun == 0 ? Tag::head : Tag::piece);
    }
  }
}

void Transport::accept_heads() {
  // Once an MPI knows that some rank is dead, it may refuse to look for a message from any rank.
  asks_each_rank_ = asks_each_rank_ || !try_accept_heads(MPI_ANY_SOURCE);
  if (!asks_each_rank_) return;
  for (const Peer& peer : peers_) {
    if (peer.rank != communicator_.rank() && !peer.is_disconnected)
      static_cast<void>(try_accept_heads(peer.rank));
  }
}

/// Returns false if MPI will not look.
bool Transport::try_accept_heads(int sender) {
  // Open MPI reads the network only after a probe has failed, so it takes a second one to see what came.
  for (int misses = 0; misses != 2;) {
    std::optional<Communicator::Found> found = communicator_.find(sender, Tag::head);
    if (!found) {
      ++misses;
    } else if (found->request.has_failed()) {
      if (found->sender != MPI_ANY_SOURCE) heartbeat_.give_up(found->sender, found->request.failure());
      return false;
    } else {
      heartbeat_.note_sound(found->sender);
      Peer& peer = peer_of(found->sender);
      Transfer& transfer = peer.incoming.transfers.emplace_back(Transfer{std::move(found->bytes)});
      transfer.pieces.push_back({transfer.head, found->request});
      transfer.begun = 1;
      if (peer.is_disconnected) disconnect(peer.rank);
    }
  }
  return true;
}

void Transport::advance_receiving(Peer& peer) {
  auto& [transfers, receipts, flow] = peer.incoming;
  for (; !transfers.empty() && receive_message(peer); transfers.pop_front())
    arrived_.push_back({peer.rank, std::move(*transfers.front().message)});
  while (!receipts.empty() && is_done(receipts.front(), peer.rank)) receipts.pop_front();
}

/// Returns whether the oldest message is whole. Only that one asks for pieces, so it gets its own.
bool Transport::receive_message(Peer& peer) {
  Transfer& transfer = peer.incoming.transfers.front();
  while (receive_pieces(peer)) {
    if (transfer.message) return true;
    if (const std::size_t known = transfer.head.size(), whole = size_of_head(transfer.head); known != whole) {
      transfer.head.resize(whole);
      add_pieces(transfer, std::span(transfer.head).subspan(known));
    } else {
      transfer.message = read_head(transfer.head);
      add_pieces_of_body(transfer, true);
    }
    // The time that it took to make room was this rank's.
    if (transfer.finished != transfer.pieces.size()) note_busy(peer);
  }
  return false;
}

/// Returns whether the oldest message has all the pieces that are known so far.
bool Transport::receive_pieces(Peer& peer) {
  auto& [transfers, receipts, flow] = peer.incoming;
  Transfer& transfer = transfers.front();
  // A sender may keep up for gigabytes, and this thread has deadlines and other ranks to serve meanwhile.
  for (std::size_t turn = 0; turn != most_open_receives; ++turn) {
    const std::size_t end = std::min(transfer.pieces.size(), transfer.finished + most_open_receives);
    for (; transfer.begun != end; ++transfer.begun) {
      Piece& piece = transfer.pieces[transfer.begun];
      piece.request = communicator_.receive(piece.bytes, peer.rank, Tag::piece);
    }
    if (!finish_piece(transfer, peer.rank)) break;
    if (transfer.finished != 1) note_busy(peer);
    flow.note_piece(transfer.pieces[transfer.finished - 1].bytes.size());
    for (; flow.is_receipt_due(); flow.note_receipt())
      receipts.push_back(communicator_.send({}, peer.rank, Tag::receipt));
  }
  return transfer.finished == transfer.pieces.size();
}

}  // namespace isopool::detail::mpi
