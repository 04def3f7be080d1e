// Whole programs, chosen by the first argument, that lifecycle_test.sh launches and judges by their output.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <isopool/mpi_pool_executor.hpp>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace {

using isopool::MpiPoolExecutor;

int square(int n) { return n * n; }
ISOPOOL_TASK(square);

int never_return(int /*unused*/) {
  for (;;) ::pause();
}
ISOPOOL_TASK(never_return);

// One write, so that the lines of different ranks do not mix.
void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

void use(MpiPoolExecutor& pool) {
  say(std::to_string(pool.max_workers()) + " workers give " +
      std::to_string(pool.submit(square, 7).result()));
}

int start_mpi(int thread_level) {
  int granted = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, thread_level, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

template <class Action>
void report_error_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    say(std::string("refused: ") + error.what());
  }
}

void two_pools() {
  say("before");
  for (const int workers : {2, 3}) {
    MpiPoolExecutor pool(workers);
    use(pool);
  }
}

void no_descriptor_for_a_while() {
  MpiPoolExecutor pool(1);
  use(pool);
  const rlimit few{256, 256};
  ::setrlimit(RLIMIT_NOFILE, &few);
  std::vector<int> hoard;
  for (int copy = 0; (copy = ::dup(STDOUT_FILENO)) >= 0;) hoard.push_back(copy);
  // The replacement is ordered, and fails, well before the crash has made its way back.
  if (pool.submit([] { std::abort(); }).exception()) say("crashed");
  for (const int copy : hoard) ::close(copy);
  use(pool);
}

// Destroyed only after the ranks have been dismissed.
std::unique_ptr<MpiPoolExecutor> outliving_pool;

void pools_alive_at_exit() {
  static MpiPoolExecutor static_pool(1);
  outliving_pool = std::make_unique<MpiPoolExecutor>(1);
  use(static_pool);
  const auto stuck = outliving_pool->submit(never_return, 0);
  for (int i = 0; i < 10; ++i) outliving_pool->submit(never_return, 0);
  while (!stuck.running()) std::this_thread::yield();
}

void exit_in_a_callback() {
  MpiPoolExecutor pool(1);
  auto future = pool.submit(never_return, 0);
  future.add_done_callback([](const isopool::Future<int>&) { std::exit(3); });
  future.kill();
  never_return(0);
}

// Rank 0 stays out, and the others make two pools in turn.
void own_communicator() {
  isopool::ForkServer fork_server;
  const int world_rank = start_mpi(MPI_THREAD_SERIALIZED);
  MPI_Comm team = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0 ? MPI_UNDEFINED : 0, world_rank, &team);
  if (world_rank == 1) {
    MpiPoolExecutor first(team, {.max_workers = 2, .fork_server = &fork_server});
    use(first);
    first.shutdown();
    MpiPoolExecutor second(team, 1);
    use(second);
  } else if (world_rank > 1) {
    isopool::serve(team, fork_server);
    isopool::serve(team);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  say("done");
  MPI_Finalize();
}

void own_mpi_without_communicator() {
  start_mpi(MPI_THREAD_MULTIPLE);
  MpiPoolExecutor pool(1);
  use(pool);
  MPI_Finalize();
  report_error_of([&] { use(pool); });
  report_error_of([] { const MpiPoolExecutor late; });
}

void finalize_before_shutdown() {
  if (start_mpi(MPI_THREAD_MULTIPLE) == 0) {
    MpiPoolExecutor pool(MPI_COMM_WORLD, 1);
    const auto stuck = pool.submit(never_return, 0);
    MPI_Finalize();
    say(stuck.cancelled() ? "cancelled" : "not cancelled");
  } else {
    isopool::serve(MPI_COMM_WORLD);
    MPI_Finalize();
  }
}

void misuse() {
  report_error_of([] { isopool::serve(MPI_COMM_WORLD); });
  const int rank = start_mpi(MPI_THREAD_SERIALIZED);
  if (rank == 0) {
    report_error_of([] { isopool::serve(MPI_COMM_WORLD); });
    report_error_of([] { const MpiPoolExecutor pool(MPI_COMM_WORLD, 0); });
  } else {
    report_error_of([] { const MpiPoolExecutor pool(MPI_COMM_WORLD); });
    isopool::serve(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}

void single_threaded_mpi() {
  const int rank = start_mpi(MPI_THREAD_SINGLE);
  report_error_of(
      [&] { rank == 0 ? void(MpiPoolExecutor{MPI_COMM_WORLD}) : isopool::serve(MPI_COMM_WORLD); });
  MPI_Finalize();
}

// Each rank loads the library that its environment names, if any.
void task_in_a_library() {
  const char* const path = std::getenv("TASK_LIBRARY");
  void* const library = path != nullptr ? ::dlopen(path, RTLD_NOW) : nullptr;
  MpiPoolExecutor pool(1);
  const auto negate = reinterpret_cast<int (*)(int)>(::dlsym(library, "late_negate"));

  // Ranks take tasks in turn, once their workers are ready.
  std::set<std::string> outcomes;
  for (int i = 0; i < 300 || (i < 100'000 && outcomes.size() < 2); ++i) {
    try {
      outcomes.insert("negated: " + std::to_string(pool.submit(negate, 5).result()));
    } catch (const isopool::UnregisteredTask& error) {
      outcomes.insert(std::string("refused: ") + error.what());
    }
  }
  for (const std::string& outcome : outcomes) say(outcome);
}

// Only rank 0 gets past the first pool, so only it changes its umask.
void settings_of_ranks() {
  MpiPoolExecutor(1).shutdown();
  ::umask(077);
  MpiPoolExecutor pool(1);
  const auto settings = [] {
    const mode_t mask = ::umask(0);
    ::umask(mask);
    const char* const place = std::getenv("PLACE");
    return std::filesystem::current_path().filename().string() + ' ' + (place != nullptr ? place : "unset") +
           ' ' + std::to_string(mask);
  };
  std::set<std::string> seen;
  for (int i = 0; i < 100'000 && seen.size() < 2; ++i) seen.insert(pool.submit(settings).result());
  for (const std::string& line : seen) say(line);
}

// Rank 0 has one pool with rank 1, and another with rank 2.
void two_live_pools() {
  const int rank = start_mpi(MPI_THREAD_SERIALIZED);
  std::vector<MPI_Comm> pairs(2);
  for (int other = 1; MPI_Comm & pair : pairs)
    MPI_Comm_split(MPI_COMM_WORLD, other++ == rank || rank == 0 ? 0 : MPI_UNDEFINED, rank, &pair);
  if (rank == 0) {
    MpiPoolExecutor first(pairs[0], 1);
    MpiPoolExecutor second(pairs[1], 1);
    int sum = 0;
    for (int i = 0; i != 100; ++i)
      sum += first.submit(square, 1).result() + second.submit(square, 2).result();
    say(std::to_string(sum));
  } else {
    isopool::serve(rank == 1 ? pairs[0] : pairs[1]);
  }
  MPI_Finalize();
}

const pid_t rank_pid = ::getpid();
constexpr std::chrono::milliseconds rank_timeout{300};

// Returns the pids of the other rank and its worker.
std::pair<pid_t, pid_t> find_other_rank(MpiPoolExecutor& pool) {
  for (;;) {
    const auto pids = pool.submit([] { return std::pair(rank_pid, ::getpid()); }).result();
    if (pids.first != rank_pid) return pids;
  }
}

bool announces_unloading = false;

// Destructors run in reverse order of linking, so this comes after isopool's own, as a shared library's do.
[[gnu::destructor(101)]] void announce_unloading() {
  if (announces_unloading) say("unloaded");
}

void finalize_after_a_loss() {
  MpiPoolExecutor pool({.max_workers = 1, .rank_timeout = rank_timeout});
  ::kill(find_other_rank(pool).first, SIGSTOP);
  pool.shutdown();
  MPI_Finalize();
}

// Returns its process, which is still frozen.
pid_t lose_a_served_rank() {
  MpiPoolExecutor pool(MPI_COMM_WORLD, {.max_workers = 1, .rank_timeout = rank_timeout});
  const pid_t rank = find_other_rank(pool).first;
  ::kill(rank, SIGSTOP);
  pool.shutdown();
  return rank;
}

void second_pool_after_a_loss() {
  if (start_mpi(MPI_THREAD_SERIALIZED) == 0) {
    const pid_t rank = lose_a_served_rank();
    report_error_of([] { const MpiPoolExecutor second(MPI_COMM_WORLD); });
    ::kill(rank, SIGCONT);
  } else {
    for (int i = 0; i != 2; ++i) report_error_of([] { isopool::serve(MPI_COMM_WORLD); });
  }
  MPI_Finalize();
}

void status_after_a_loss() {
  struct Farewell {
    ~Farewell() {
      if (has_pool) std::cout << "destroyed\n";
    }
    bool has_pool = false;
  };
  static Farewell farewell;  // older than MPI, so it goes after MPI would be finalized
  {
    MpiPoolExecutor pool({.max_workers = 1, .rank_timeout = rank_timeout});
    farewell.has_pool = announces_unloading = true;
    ::kill(find_other_rank(pool).first, SIGSTOP);
  }
  std::exit(3);
}

void rank_0_freezes() {
  MpiPoolExecutor pool({.max_workers = 1, .rank_timeout = rank_timeout / 2});
  const auto [rank, worker] = find_other_rank(pool);
  say(std::to_string(rank_pid) + ' ' + std::to_string(rank) + ' ' + std::to_string(worker));
  static_cast<void>(std::raise(SIGSTOP));
}

void served_rank_freezes() {
  if (start_mpi(MPI_THREAD_SERIALIZED) == 0) {
    ::kill(lose_a_served_rank(), SIGCONT);
  } else {
    report_error_of([] { isopool::serve(MPI_COMM_WORLD); });
  }
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> programs{
      {"two_pools", two_pools},
      {"pools_alive_at_exit", pools_alive_at_exit},
      {"exit_in_a_callback", exit_in_a_callback},
      {"own_communicator", own_communicator},
      {"own_mpi_without_communicator", own_mpi_without_communicator},
      {"finalize_before_shutdown", finalize_before_shutdown},
      {"misuse", misuse},
      {"two_live_pools", two_live_pools},
      {"status_after_a_loss", status_after_a_loss},
      {"finalize_after_a_loss", finalize_after_a_loss},
      {"second_pool_after_a_loss", second_pool_after_a_loss},
      {"rank_0_freezes", rank_0_freezes},
      {"served_rank_freezes", served_rank_freezes},
      {"no_descriptor_for_a_while", no_descriptor_for_a_while},
      {"settings_of_ranks", settings_of_ranks},
      {"single_threaded_mpi", single_threaded_mpi},
      {"task_in_a_library", task_in_a_library},
  };
  report_error_of(programs.at(argc == 2 ? argv[1] : ""));
}
