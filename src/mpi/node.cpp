#include "mpi/node.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "future/describe.hpp"
#include "isopool/errors.hpp"
#include "mpi/backoff.hpp"
#include "mpi/ending.hpp"
#include "mpi/main_thread.hpp"
#include "mpi/mpi_pool.hpp"
#include "os/signals.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {

Node::Node(MPI_Comm communicator, std::shared_ptr<ServerProcess> server, Lifetime lifetime)
    : communicator_(std::in_place, communicator),
      rank_table_(*communicator_),
      lifetime_(lifetime),
      server_(std::move(server)) {}

void Node::start() {
  close_at_the_end(shared_from_this());
  const os::SignalsBlocked blocked;
  thread_ = os::Thread("isopool-mpi", [self = shared_from_this()] { self->serve(); });
}

void Node::adopt(std::shared_ptr<MpiPool> pool) {
  const os::LockGuard lock(mutex_);
  if (is_closing_)
    throw ShutdownError("the other ranks have been dismissed, since MPI or the program is ending");
  is_closing_ = lifetime_ == Lifetime::one_pool;
  pools_.emplace(pool->id, std::move(pool));
  wakeup_.notify();
}

void Node::close() {
  {
    const os::LockGuard lock(mutex_);
    is_closing_ = true;
  }
  wakeup_.notify();
  for (const auto& [id, pool] : pools()) pool->scheduler().shutdown({.wait = false, .kill_running = true});
  const std::lock_guard lock(join_mutex_);
  thread_.join();
}

std::vector<int> Node::lost_ranks() {
  const os::LockGuard lock(mutex_);
  return lost_ranks_;
}

Node::Pools Node::pools() {
  const os::LockGuard lock(mutex_);
  return pools_;
}

void Node::serve() noexcept {
  try {
    const bool ends_the_job = rank_table_.own_rank() == 0 && lifetime_ == Lifetime::until_closed;
    heartbeat_.emplace(*communicator_, wakeup_, ends_the_job && owns_mpi());
    transport_.emplace(*communicator_, *heartbeat_);
    if (exchange_messages()) {
      heartbeat_->finish();
      static_cast<void>(handle_losses());
    }
    parting_.patience = 10 * std::chrono::duration<double>(heartbeat_->timeout().duration());
    parting_.awaits_abort = heartbeat_->will_abort();
    if (ends_the_job) note_parting(heartbeat_->will_abort(), heartbeat_->timeout());
  } catch (...) {
    // A message has been lost, say for lack of memory, and the other ranks would wait for it for ever.
    static_cast<void>(std::fprintf(stderr, "isopool: %s cannot go on: %s\n",
                                   rank_table_.own_location().c_str(),
                                   describe(std::current_exception()).c_str()));
    communicator_->abort();
  }
  transport_.reset();
  heartbeat_.reset();
  // Futures may keep the node for longer than MPI lasts.
  communicator_.reset();
  server_.reset();
}

bool Node::exchange_messages() {
  // About as long as a socket's buffer takes to drain.
  constexpr std::chrono::microseconds longest_sleep_in_a_transfer{50};
  ForkServer fork_server = ForkServerAccess::handle_for(server_);
  Heap& heap = *server_->heap();

  for (Backoff backoff; !has_last_command_ || transport_->is_transferring();) {
    const Wait wait = wakeup_.watch();
    if (has_lost_message_) throw std::bad_alloc();
    if (!handle_losses()) return false;
    transport_->advance();
    // A rank that may have been given up must start nothing, so its commands wait until it knows.
    if (transport_->has_arrivals() && heartbeat_->is_in_good_standing()) {
      for (const Transport::Arrival& arrival : transport_->take_arrivals()) deliver(arrival, fork_server);
    }
    if (rank_table_.own_rank() == 0) advance_pools();
    for (auto rank_pool = rank_pools_.begin(); rank_pool != rank_pools_.end();) {
      rank_pool =
          rank_pool->second.advance(*transport_) ? std::next(rank_pool) : rank_pools_.erase(rank_pool);
    }

    if (transport_->take_news()) {
      backoff.note_news();
    } else if (transport_->is_transferring()) {
      backoff.pause(wait, longest_sleep_in_a_transfer);
    } else {
      if (backoff.silence() > std::chrono::milliseconds(10)) heap.trim(Clock::now());
      backoff.pause(wait);
    }
  }
  return true;
}

bool Node::handle_losses() {
  for (const auto& [rank, cause] : heartbeat_->take_losses()) {
    transport_->disconnect(rank);
    if (rank == 0) {
      for (auto& [id, rank_pool] : rank_pools_) rank_pool.abandon();
      rank_pools_.clear();
      parting_.kind = cause.is_dismissal ? Parting::Kind::dismissed : Parting::Kind::lost_rank_0;
      parting_.cause = rank_table_.own_location() + " has lost rank 0, since " + cause.words;
      // Rank 0 has already said so of a rank that it has dismissed.
      if (!cause.is_dismissal)
        static_cast<void>(std::fprintf(stderr, "isopool: %s\n", parting_.cause.c_str()));
      return false;
    }
    losses_.push_back(
        {static_cast<std::size_t>(rank), rank_table_.describe(rank) + " was given up, since " + cause.words});
    static_cast<void>(std::fprintf(stderr, "isopool: %s\n", losses_.back().text.c_str()));
    const os::LockGuard lock(mutex_);
    lost_ranks_.push_back(rank);
  }
  return true;
}

void Node::read_reports(const Transport::Arrival& arrival) {
  if (transport_->is_disconnected(arrival.sender)) return;
  try {
    const Pools open = pools();
    const auto pool = open.find(arrival.message.pool);
    if (pool == open.end()) throw BadReport("on a pool that is not open");
    pool->second->read_reports(static_cast<std::size_t>(arrival.sender), arrival.message);
  } catch (const BadReport& bad) {
    if (arrival.sender == 0) throw;
    heartbeat_->give_up(arrival.sender, {std::string("it reported ") + bad.what()});
    transport_->disconnect(arrival.sender);
  }
}

void Node::deliver(const Transport::Arrival& arrival, ForkServer& fork_server) {
  const Message& message = arrival.message;
  switch (message.purpose) {
    case Message::Purpose::first_commands:
      rank_pools_.try_emplace(message.pool, message.pool, rank_table_, fork_server, wakeup_);
      [[fallthrough]];
    case Message::Purpose::commands:
      // A second command to close may find the pool gone.
      if (const auto rank_pool = rank_pools_.find(message.pool); rank_pool != rank_pools_.end())
        rank_pool->second.handle(message);
      break;
    case Message::Purpose::reports:
      read_reports(arrival);
      break;
    case Message::Purpose::last_command:
      has_last_command_ = true;
      break;
  }
}

void Node::advance_pools() {
  const Pools open = pools();
  // The pools share the ranks, so the least patient decides. The last one's timeout outlasts it.
  Timeout shortest;
  for (const auto& [id, pool] : open) shortest = std::min(shortest, pool->rank_timeout);
  if (!open.empty() && std::exchange(rank_timeout_, shortest) != shortest) heartbeat_->set_timeout(shortest);

  for (const auto& [id, pool] : open) {
    if (pool->advance(*transport_, losses_)) continue;
    const os::LockGuard lock(mutex_);
    pools_.erase(id);
  }
  if (const os::LockGuard lock(mutex_); !is_closing_ || !pools_.empty()) return;
  if (has_last_command_) return;  // rank 0 reads its own before it comes here again
  for (int rank = 0; rank != rank_table_.size(); ++rank)
    transport_->send(rank, {.purpose = Message::Purpose::last_command});
}

}  // namespace isopool::detail::mpi
