#include "mpi/rank_table.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "isopool/errors.hpp"
#include "isopool/usable_cpus.hpp"
#include "mpi/mpi_mutex.hpp"
#include "os/affinity.hpp"
#include "os/cpu_count.hpp"
#include "os/modules.hpp"
#include "schedule/scheduler.hpp"

namespace isopool::detail::mpi {

RankTable::Member RankTable::describe_self() {
  const auto mask = os::CpuSet::of_program().mask;
  Member self{};
  // Of the executable, and of isopool if that is a shared library.
  static constexpr char in_this_library = 0;
  const os::ModuleList loaded = os::loaded_modules();
  self.program =
      os::fingerprint(loaded.modules.front()) * 3 + os::fingerprint(*loaded.find(&in_this_library));
  self.cpu_set = std::hash<std::string_view>()({reinterpret_cast<const char*>(mask.data()), sizeof mask});
  self.cpus = usable_cpus();
  ::gethostname(self.host.data(), self.host.size());
  const std::lock_guard lock(mpi_mutex());
  MPI_Query_thread(&self.thread_level);
  return self;
}

RankTable::RankTable(const Communicator& communicator)
    : own_rank_(communicator.rank()), members_(communicator.gather(describe_self())) {
  if (std::ranges::min(members_, {}, &Member::thread_level).thread_level < MPI_THREAD_SERIALIZED) {
    throw BrokenExecutor(
        "the pool calls MPI from a thread of its own, which this program has not asked MPI to allow; start "
        "MPI with MPI_Init_thread and MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
  }
  const auto differs = [&](const Member& member) { return member.program != members_.front().program; };
  if (const auto other = std::ranges::find_if(members_, differs); other != members_.end()) {
    throw BrokenExecutor(describe(static_cast<int>(other - members_.begin())) +
                         " runs a different program from " + describe(0) +
                         "; start the same build of one program on every rank");
  }
}

std::string RankTable::describe(int rank) const {
  return "rank " + std::to_string(rank) + " (host " + members_[static_cast<std::size_t>(rank)].host.data() +
         ')';
}

std::vector<int> RankTable::default_workers() const {
  struct Sharers {
    int count = 0;
    int served = 0;
  };
  std::map<std::pair<std::string_view, std::uint64_t>, Sharers> groups;
  const auto sharers_of = [&](const Member& member) -> Sharers& {
    return groups[{member.host.data(), member.cpu_set}];
  };
  for (const Member& member : members_) ++sharers_of(member).count;

  std::vector<int> workers;
  workers.reserve(members_.size());
  for (const Member& member : members_) {
    // Odd CPUs go to the later ranks, since rank 0 also has the program to run.
    Sharers& sharers = sharers_of(member);
    workers.push_back(std::clamp((member.cpus + sharers.served++) / sharers.count, 1, most_workers));
  }
  return workers;
}

void RankTable::warn_if_bound_below(int workers) const {
  static std::atomic_flag has_warned;
  const int cpus = os::cpus_in_affinity_mask();
  if (cpus >= workers || cpus >= ::sysconf(_SC_NPROCESSORS_ONLN) || has_warned.test_and_set()) return;
  static_cast<void>(std::fprintf(stderr,
                                 "isopool: %s has %d workers but is bound to %d CPU%s; launch with `mpirun "
                                 "--bind-to none` or `srun --cpus-per-task=%d`, or lower max_workers\n",
                                 own_location().c_str(), workers, cpus, cpus == 1 ? "" : "s", workers));
}

}  // namespace isopool::detail::mpi
