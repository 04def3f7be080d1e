// Limits what one rank has sent to another and that one has not yet read.
//
// Open MPI 4 deadlocks or aborts if a TCP connection breaks while it holds data that it has not written to
// the socket. So each piece is short enough to be written at once, without a handshake, and all unread pieces
// together fit into a socket's buffer. This also keeps a pulse from waiting behind much data.
#pragma once

#include <cstddef>

namespace isopool::detail::mpi {

/// Counts the pieces that go one way between two ranks. Both keep the same count, so both know when a receipt
/// is due, and a receipt needs no content.
class FlowControl {
  /// An allowance for MPI's own header.
  static constexpr std::size_t overhead = 128;

 public:
  /// Open MPI sends up to 64 KiB over TCP without a handshake.
  static constexpr std::size_t largest_piece = (std::size_t{64} << 10) - overhead;
  static constexpr std::size_t capacity = std::size_t{256} << 10;

  [[nodiscard]] bool has_room_for(std::size_t size) const noexcept {
    return unconfirmed_ + size + overhead <= capacity;
  }
  void note_piece(std::size_t size) noexcept { unconfirmed_ += size + overhead; }

  [[nodiscard]] bool is_receipt_due() const noexcept { return unconfirmed_ >= bytes_per_receipt; }
  void note_receipt() noexcept { unconfirmed_ -= bytes_per_receipt; }

 private:
  static constexpr std::size_t bytes_per_receipt = capacity / 2;
  static_assert(bytes_per_receipt + largest_piece + overhead <= capacity,
                "a sender that has no room must be due a receipt");

  std::size_t unconfirmed_ = 0;
};

}  // namespace isopool::detail::mpi
