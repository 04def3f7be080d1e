#include "mpi/node.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/describe.hpp"
#include "isopool/errors.hpp"
#include "mpi/backoff.hpp"
#include "mpi/ending.hpp"
#include "mpi/mpi_pool.hpp"
#include "os/thread.hpp"

namespace isopool::detail::mpi {

Node::Node(MPI_Comm communicator, std::shared_ptr<ServerProcess> server, Tenure tenure)
    : communicator_(std::in_place, communicator),
      roster_(*communicator_),
      tenure_(tenure),
      server_(std::move(server)) {}

Node::~Node() {
  if (thread_.joinable()) thread_.detach();  // the thread itself held the last reference
}

void Node::start() {
  close_at_the_end(shared_from_this());
  const os::SignalsBlocked blocked;
  thread_ = os::start_thread("isopool-mpi", [self = shared_from_this()] { self->serve(); });
}

void Node::adopt(std::shared_ptr<MpiPool> pool) {
  const std::lock_guard lock(mutex_);
  if (is_closing_)
    throw ShutdownError("the other ranks have been dismissed, since MPI or the program is ending");
  is_closing_ = tenure_ == Tenure::one_pool;
  pools_.emplace(pool->id, std::move(pool));
  bell_.notify();
}

void Node::close() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  bell_.notify();
  for (const auto& [id, pool] : pools()) pool->shutdown({.wait = false, .kill_running = true});
  const std::lock_guard lock(join_mutex_);
  if (thread_.joinable()) thread_.join();
}

Node::Pools Node::pools() {
  const std::lock_guard lock(mutex_);
  return pools_;
}

void Node::serve() noexcept {
  try {
    exchange_letters();
  } catch (...) {
    // A letter has been lost, say for lack of memory, and the other ranks would wait for it for ever.
    static_cast<void>(std::fprintf(stderr, "isopool: %s cannot go on: %s\n",
                                   roster_.describe(roster_.own_rank()).c_str(),
                                   describe(std::current_exception()).c_str()));
    MPI_Abort(communicator_->get(), EXIT_FAILURE);
  }
  // Futures may keep the node for longer than MPI lasts.
  communicator_.reset();
  server_.reset();
}

void Node::exchange_letters() {
  // About as long as a socket's buffer takes to drain.
  constexpr std::chrono::microseconds longest_nap_in_a_transfer{50};
  ForkServer fork_server = ForkServerAccess::handle_for(server_);
  Heap& heap = *server_->heap();
  Post post(*communicator_);

  for (Backoff backoff; !is_dismissed_ || post.is_transferring();) {
    const Wait wait = bell_.watch();
    for (const Post::Arrival& arrival : post.receive()) deliver(arrival, fork_server);
    if (roster_.own_rank() == 0) advance_pools(post);
    for (auto station = stations_.begin(); station != stations_.end();) {
      station = station->second.advance(post) ? std::next(station) : stations_.erase(station);
    }

    if (post.take_news()) {
      backoff.note_news();
    } else if (post.is_transferring()) {
      backoff.pause(wait, longest_nap_in_a_transfer);
    } else {
      if (backoff.silence() > CallbackThread::Tidying::delay && heap.has_spare()) heap.trim();
      backoff.pause(wait);
    }
  }
}

void Node::deliver(const Post::Arrival& arrival, ForkServer& fork_server) {
  const Letter& letter = arrival.letter;
  switch (letter.purpose) {
    case Letter::Purpose::first_orders:
      stations_.try_emplace(letter.pool, letter.pool, roster_, fork_server, bell_);
      [[fallthrough]];
    case Letter::Purpose::orders:
      // A second order to close may find the station gone.
      if (const auto station = stations_.find(letter.pool); station != stations_.end())
        station->second.obey(letter);
      break;
    case Letter::Purpose::reports:
      pools().at(letter.pool)->read_reports(arrival.sender, letter);
      break;
    case Letter::Purpose::farewell:
      is_dismissed_ = true;
      break;
  }
}

void Node::advance_pools(Post& post) {
  for (const auto& [id, pool] : pools()) {
    if (pool->advance(post)) continue;
    const std::lock_guard lock(mutex_);
    pools_.erase(id);
  }
  if (const std::lock_guard lock(mutex_); !is_closing_ || !pools_.empty()) return;
  if (std::exchange(has_said_farewell_, true)) return;
  for (int rank = 0; rank != roster_.size(); ++rank) post.send(rank, {.purpose = Letter::Purpose::farewell});
}

}  // namespace isopool::detail::mpi
