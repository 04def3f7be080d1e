#include "mpi/transport.hpp"

#include <algorithm>
#include <memory>

namespace isopool::detail::mpi {
namespace {

/// A longer text follows its head, which saves copying it twice.
constexpr std::size_t longest_text_in_head = Window::largest_piece;
/// MPI searches the open receives for each message that comes, so there are only enough for a full window.
constexpr std::size_t most_open_receives = 2 * Window::capacity / Window::largest_piece;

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

/// The sender and the receiver get the same pieces.
void Transport::add_pieces(Transfer& transfer, std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += Window::largest_piece)
    transfer.pieces.push_back({bytes.subspan(done, std::min(bytes.size() - done, Window::largest_piece))});
}

void Transport::add_pieces_of_body(Transfer& transfer, bool writable) {
  Message& message = *transfer.message;
  if (message.text.size() > longest_text_in_head) add_pieces(transfer, message.text);
  for (const Block& block : message.blocks) add_pieces(transfer, {block.extent->map(writable), block.size});
}

void Transport::send(int rank, Message message) {
  if (is_disconnected(rank)) return;
  has_news_ = true;
  message.fill_gaps();
  if (rank == communicator_.rank()) return arrived_.push_back({rank, std::move(message)});

  Lane& lane = outgoing_[rank];
  Transfer& transfer = lane.transfers.emplace_back(Transfer{make_head(message), std::move(message)});
  add_pieces(transfer, transfer.head);
  add_pieces_of_body(transfer, false);
  advance_sending(rank, lane);
}

void Transport::advance() {
  busy_ranks_.clear();
  for (auto& [rank, lane] : outgoing_) {
    for (; !lane.receipts.empty() && is_done(lane.receipts.front(), rank); lane.receipts.pop_front()) {
      sent_[rank].note_receipt();
      note_busy(rank);
    }
    advance_sending(rank, lane);
  }
  accept_heads();
  for (auto& [sender, lane] : incoming_) advance_receiving(sender, lane);
  for (Lanes* const lanes : {&outgoing_, &incoming_}) {
    std::erase_if(*lanes, [](const auto& entry) {
      return entry.second.transfers.empty() && entry.second.receipts.empty();
    });
  }
}

std::vector<Transport::Arrival> Transport::take_arrivals() noexcept {
  has_news_ |= !arrived_.empty();
  return std::exchange(arrived_, {});
}

void Transport::disconnect(int rank) {
  disconnected_.insert(rank);
  for (Lanes* const lanes : {&outgoing_, &incoming_}) {
    auto entry = lanes->extract(rank);
    if (!entry) continue;
    // Only a message with pieces under way must be kept.
    std::deque<Transfer>& transfers = entry.mapped().transfers;
    while (!transfers.empty() && transfers.back().begun == transfers.back().finished) transfers.pop_back();
    communicator_.keep_for_ever(std::make_shared<Lanes::node_type>(std::move(entry)));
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

void Transport::note_busy(int rank) {
  heartbeat_.note_sound(rank);
  busy_ranks_.insert(rank);
  has_news_ = true;  // a sleep for each window would halve the speed
}

void Transport::advance_sending(int rank, Lane& lane) {
  for (Transfer& transfer : lane.transfers) {
    send_pieces(rank, transfer);
    if (transfer.begun != transfer.pieces.size()) break;
  }
  if (lane.receipts.empty() && sent_[rank].is_receipt_due())
    lane.receipts.push_back(communicator_.receive({}, rank, Tag::receipt));
  while (!lane.transfers.empty()) {
    Transfer& oldest = lane.transfers.front();
    if (!finish_piece(oldest, rank)) break;
    if (oldest.finished == oldest.pieces.size()) lane.transfers.pop_front();
  }
}

void Transport::send_pieces(int rank, Transfer& transfer) {
  for (Window& window = sent_[rank]; transfer.begun != transfer.pieces.size(); ++transfer.begun) {
    Piece& piece = transfer.pieces[transfer.begun];
    if (!window.has_room_for(piece.bytes.size())) return;
    window.note_piece(piece.bytes.size());
    piece.request = communicator_.send(piece.bytes, rank, transfer.begun == 0 ? Tag::head : Tag::piece);
  }
}

void Transport::accept_heads() {
  // Once an MPI knows that some rank is dead, it may refuse to look for a message from any rank.
  asks_each_rank_ = asks_each_rank_ || !try_accept_heads(MPI_ANY_SOURCE);
  if (!asks_each_rank_) return;
  if (communicator_.rank() != 0) return static_cast<void>(try_accept_heads(0));
  for (int sender = 1; sender != communicator_.size(); ++sender) {
    if (!is_disconnected(sender)) static_cast<void>(try_accept_heads(sender));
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
      Transfer& transfer = incoming_[found->sender].transfers.emplace_back(Transfer{std::move(found->bytes)});
      transfer.pieces.push_back({transfer.head, found->request});
      transfer.begun = 1;
      if (is_disconnected(found->sender)) disconnect(found->sender);
    }
  }
  return true;
}

void Transport::advance_receiving(int sender, Lane& lane) {
  for (; !lane.transfers.empty() && receive_message(sender, lane); lane.transfers.pop_front())
    arrived_.push_back({sender, std::move(*lane.transfers.front().message)});
  while (!lane.receipts.empty() && is_done(lane.receipts.front(), sender)) lane.receipts.pop_front();
}

/// Returns whether the oldest message is whole. Only that one asks for pieces, so it gets its own.
bool Transport::receive_message(int sender, Lane& lane) {
  Transfer& transfer = lane.transfers.front();
  while (receive_pieces(sender, lane)) {
    if (transfer.message) return true;
    if (const std::size_t known = transfer.head.size(); known != size_of_head(transfer.head)) {
      transfer.head.resize(size_of_head(transfer.head));
      add_pieces(transfer, std::span(transfer.head).subspan(known));
    } else {
      transfer.message = read_head(transfer.head);
      add_pieces_of_body(transfer, true);
    }
    // The time that it took to make room was this rank's.
    if (transfer.finished != transfer.pieces.size()) note_busy(sender);
  }
  return false;
}

/// Returns whether the oldest message has all the pieces that are known so far.
bool Transport::receive_pieces(int sender, Lane& lane) {
  Transfer& transfer = lane.transfers.front();
  for (Window& window = received_[sender];;) {
    const std::size_t end = std::min(transfer.pieces.size(), transfer.finished + most_open_receives);
    for (; transfer.begun != end; ++transfer.begun) {
      Piece& piece = transfer.pieces[transfer.begun];
      piece.request = communicator_.receive(piece.bytes, sender, Tag::piece);
    }
    if (!finish_piece(transfer, sender)) return transfer.finished == transfer.pieces.size();
    if (transfer.finished != 1) note_busy(sender);
    window.note_piece(transfer.pieces[transfer.finished - 1].bytes.size());
    for (; window.is_receipt_due(); window.note_receipt())
      lane.receipts.push_back(communicator_.send({}, sender, Tag::receipt));
  }
}

}  // namespace isopool::detail::mpi
