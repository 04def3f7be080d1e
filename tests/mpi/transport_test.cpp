// The flow control between two ranks. Both run each test.
#include "mpi/transport.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

namespace isopool::detail::mpi {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// What the Transport has handed to MPI. Pulses are left out, since another thread sends those.
struct Sends {
  std::size_t bytes = 0;
  std::size_t receipts = 0;
  Clock::duration pause_after_receipt{};
} sends;

/// No stretch of it repeats at a power of two, so a misplaced piece shows.
Message message_of(std::size_t size) {
  Message message;
  message.text.resize(size);
  for (std::size_t i = 0; i != size; ++i) message.text[i] = static_cast<std::byte>((size + i) % 251);
  return message;
}

class Transporting : public testing::Test {
 protected:
  void SetUp() override { sends = {}; }
  void TearDown() override {
    while (transport.is_transferring()) transport.advance();
    heartbeat.finish();
    EXPECT_TRUE(heartbeat.take_losses().empty());
  }

  void expect_messages(const std::vector<std::size_t>& sizes) {
    for (auto size = sizes.begin(); size != sizes.end();) {
      transport.advance();
      for (const Transport::Arrival& arrival : transport.take_arrivals()) {
        EXPECT_TRUE(arrival.message.text == message_of(*size).text) << *size;
        ++size;
      }
    }
  }
  void meet() const { static_cast<void>(communicator.gather(0)); }

  Communicator communicator{MPI_COMM_WORLD};
  const int other_rank = 1 - communicator.rank();
  EventCount wakeup;
  Heartbeat heartbeat{communicator, wakeup, false};
  Transport transport{communicator, heartbeat};
};

TEST_F(Transporting, MessagesOfAllSizesCrossInOrder) {
  std::vector<std::size_t> sizes(5'000, 0);  // enough to need receipts of their own
  for (const std::size_t limit :
       {FlowControl::largest_piece, FlowControl::capacity / 2, FlowControl::capacity}) {
    for (std::size_t size = limit - 256; size <= limit + 8; size += 8) sizes.push_back(size);
  }
  for (const std::size_t size : sizes) transport.send(other_rank, message_of(size));
  expect_messages(sizes);
}

TEST_F(Transporting, SenderStopsUntilTheReceiverReads) {
  if (communicator.rank() == 0) {
    transport.send(other_rank, message_of(mebibyte));
    for (int i = 0; i != 1'000; ++i) transport.advance();
    EXPECT_GT(sends.bytes, 0U);
    EXPECT_LE(sends.bytes, FlowControl::capacity);
  }
  meet();
  if (communicator.rank() == 1) expect_messages({mebibyte});
}

// Its thread also keeps the deadlines, and reads what the other ranks report.
TEST_F(Transporting, ReceiverReturnsBetweenThePartsOfALongMessage) {
  if (communicator.rank() == 1) return transport.send(other_rank, message_of(16 * mebibyte));
  sends.pause_after_receipt = 2ms;  // so the next piece is always there
  std::size_t most_receipts = 0;
  while (!transport.has_arrivals()) {
    sends.receipts = 0;
    transport.advance();
    most_receipts = std::max(most_receipts, sends.receipts);
  }
  EXPECT_LE(most_receipts, 8U);
}

}  // namespace
}  // namespace isopool::detail::mpi

// NOLINTNEXTLINE(readability-*): the name is MPI's
int MPI_Isend(const void* data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  using isopool::detail::mpi::sends;
  using isopool::detail::mpi::Tag;
  const int result = PMPI_Isend(data, count, type, rank, tag, comm, request);
  if (static_cast<Tag>(tag) == Tag::receipt) {
    ++sends.receipts;
    std::this_thread::sleep_for(sends.pause_after_receipt);
  } else if (static_cast<Tag>(tag) != Tag::pulse) {
    sends.bytes += static_cast<std::size_t>(count);
  }
  return result;
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
