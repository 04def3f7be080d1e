// isopool's side of every comparison. Run it without arguments for the list of workloads.
#include "contenders.hpp"

int main(int argc, char** argv) {
  bench::Workloads workloads = bench::task_workloads();
  workloads.merge(bench::computing_workloads());
  workloads.merge(bench::data_workloads());
  workloads.merge(bench::crash_workloads());
  workloads.merge(bench::service_workloads());
  workloads.merge(bench::actor_workloads());
  workloads.merge(bench::host_workloads());
  workloads.merge(bench::growth_workloads());
  workloads.merge(bench::sandbox_workloads());
  return bench::run(workloads, argc, argv);
}
