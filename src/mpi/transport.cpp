#include "mpi/transport.hpp"

#include <algorithm>
#include <memory>

namespace isopool::detail::mpi {
namespace {

constexpr std::size_t largest_piece = std::size_t{1} << 20;
/// MPI is given only so much for one rank at a time, since a pulse may have to wait behind it.
constexpr std::size_t most_bytes_under_way = 8 * largest_piece;
/// A longer text follows its head, which saves copying it twice.
constexpr std::size_t longest_text_in_head = std::size_t{1} << 20;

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
void Transport::cut_into_pieces(Transfer& transfer, bool writable) {
  const auto cut = [&](std::span<std::byte> bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += largest_piece)
      transfer.pieces.push_back({bytes.subspan(done, std::min(bytes.size() - done, largest_piece))});
  };
  Message& message = *transfer.message;
  if (message.text.size() > longest_text_in_head) cut(message.text);
  for (const Block& block : message.blocks) cut({block.extent->map(writable), block.size});
}

void Transport::send(int rank, Message message) {
  if (is_disconnected(rank)) return;
  has_news_ = true;
  message.fill_gaps();
  if (rank == communicator_.rank()) return arrived_.push_back({rank, std::move(message)});

  std::deque<Transfer>& queue = outgoing_[rank];
  Transfer& transfer = queue.emplace_back(Transfer{make_head(message), {}, std::move(message)});
  transfer.head_request = communicator_.send(transfer.head, rank, Tag::head);
  cut_into_pieces(transfer, false);
}

void Transport::advance() {
  busy_ranks_.clear();
  for (auto& [rank, queue] : outgoing_) advance_sending(rank, queue);
  accept_heads();
  for (auto& [sender, queue] : incoming_) {
    for (; !queue.empty() && advance_receipt(sender, queue.front()); queue.pop_front()) {
      arrived_.push_back({sender, std::move(*queue.front().message)});
    }
  }
  for (Queues* const queues : {&outgoing_, &incoming_})
    std::erase_if(*queues, [](const auto& entry) { return entry.second.empty(); });
}

std::vector<Transport::Arrival> Transport::take_arrivals() noexcept {
  has_news_ |= !arrived_.empty();
  return std::exchange(arrived_, {});
}

void Transport::disconnect(int rank) {
  disconnected_.insert(rank);
  for (Queues* const queues : {&outgoing_, &incoming_}) {
    auto entry = queues->extract(rank);
    if (!entry) continue;
    // Only a message with pieces under way must be kept.
    for (Transfer& transfer : entry.mapped()) {
      if (transfer.begun == transfer.finished) transfer.message.reset();
    }
    communicator_.keep_for_ever(std::make_shared<Queues::node_type>(std::move(entry)));
  }
}

bool Transport::is_done(Request& request, int rank) {
  if (!request.is_over()) return false;
  if (request.has_failed()) heartbeat_.give_up(rank, request.failure());
  return !request.has_failed();
}

void Transport::note_busy(int rank) {
  heartbeat_.note_sound(rank);
  busy_ranks_.insert(rank);
}

/// A finished piece of at least that size shows that the rank is at work.
bool Transport::are_pieces_done(Transfer& transfer, int rank, std::size_t least_telling_size) {
  while (transfer.finished != transfer.begun && is_done(transfer.pieces[transfer.finished].request, rank)) {
    if (transfer.pieces[transfer.finished++].bytes.size() >= least_telling_size) note_busy(rank);
  }
  return transfer.finished == transfer.pieces.size();
}

void Transport::advance_sending(int rank, std::deque<Transfer>& queue) {
  std::size_t under_way = 0;
  for (Transfer& transfer : queue) {
    // MPI sends a short piece without a word from its receiver.
    if (are_pieces_done(transfer, rank, largest_piece)) continue;
    for (std::size_t index = transfer.finished; index != transfer.pieces.size(); ++index) {
      Piece& piece = transfer.pieces[index];
      under_way += piece.bytes.size();
      if (under_way > most_bytes_under_way) break;
      if (index != transfer.begun) continue;
      piece.request = communicator_.send(piece.bytes, rank, Tag::piece);
      ++transfer.begun;
    }
    if (under_way > most_bytes_under_way) break;
  }
  while (!queue.empty() && queue.front().finished == queue.front().pieces.size() &&
         is_done(queue.front().head_request, rank))
    queue.pop_front();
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
      incoming_[found->sender].push_back({std::move(found->bytes), found->request});
      if (is_disconnected(found->sender)) disconnect(found->sender);
    }
  }
  return true;
}

/// Returns whether the message is whole. Only a sender's oldest message asks for pieces, so it gets its own.
bool Transport::advance_receipt(int sender, Transfer& transfer) {
  if (!transfer.message) {
    if (!is_done(transfer.head_request, sender)) return false;
    transfer.message = read_head(transfer.head);
    cut_into_pieces(transfer, true);
    for (Piece& piece : transfer.pieces)
      piece.request = communicator_.receive(piece.bytes, sender, Tag::piece);
    transfer.begun = transfer.pieces.size();
    if (transfer.begun != 0) note_busy(sender);  // the time that it took to make room was this rank's
  }
  return are_pieces_done(transfer, sender, 0);
}

}  // namespace isopool::detail::mpi
