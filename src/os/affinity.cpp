#include "os/affinity.hpp"

#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "os/modules.hpp"

namespace isopool::os {
namespace {

/// Returns a function of the OpenMP that is loaded. Null if there is none, or it has not been asked to bind.
template <class Function>
Function* find_in_binding_openmp(const char* name) {
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  if (!is_set("OMP_PROC_BIND") && !is_set("OMP_PLACES") && !is_set("GOMP_CPU_AFFINITY")) return nullptr;
  const std::vector<void*> found = find_functions(name, "omp");
  return found.empty() ? nullptr : reinterpret_cast<Function*>(found.front());
}

}  // namespace

CpuSet CpuSet::of(pid_t thread) noexcept {
  CpuSet cpus;
  if (::sched_getaffinity(thread, sizeof cpus.mask, cpus.mask.data()) != 0)
    CPU_SET_S(0, sizeof cpus.mask, cpus.mask.data());
  return cpus;
}

bool CpuSet::includes(const CpuSet& other) const noexcept {
  CpuSet both;
  CPU_AND_S(sizeof mask, both.mask.data(), mask.data(), other.mask.data());
  return both.count() == other.count();
}

void CpuSet::apply_to_this_thread() const noexcept { ::sched_setaffinity(0, sizeof mask, mask.data()); }

CpuSet CpuSet::of_program() { return before_binding().value_or(of_this_thread()); }

std::optional<CpuSet> CpuSet::before_binding() {
  auto* const count_places = find_in_binding_openmp<int()>("omp_get_num_places");
  if (count_places == nullptr) return std::nullopt;
  auto* const size_of_place = find_in_binding_openmp<int(int)>("omp_get_place_num_procs");
  auto* const list_place = find_in_binding_openmp<void(int, int*)>("omp_get_place_proc_ids");
  auto* const count_given = find_in_binding_openmp<int()>("omp_get_num_procs");
  if (size_of_place == nullptr || list_place == nullptr || count_given == nullptr) return std::nullopt;

  const CpuSet own = of_this_thread();
  const int places = count_places();
  own.apply_to_this_thread();  // LLVM's OpenMP binds a thread at its first call
  CpuSet all;
  bool is_bound = false;
  for (int number = 0; number != places; ++number) {
    std::vector<int> cpus(static_cast<std::size_t>(size_of_place(number)));
    list_place(number, cpus.data());
    CpuSet place;
    for (const int cpu : cpus) CPU_SET_S(static_cast<std::size_t>(cpu), sizeof place.mask, place.mask.data());
    CPU_OR_S(sizeof all.mask, all.mask.data(), all.mask.data(), place.mask.data());
    is_bound |= place.includes(own) && own.includes(place);
  }
  if (!is_bound) return std::nullopt;
  // The places may be only some of the CPUs. OpenMP remembers how many there were, and the parent has them.
  const CpuSet parents = of(::getppid());
  return parents.count() == count_given() && parents.includes(all) ? parents : all;
}

void keep_openmp_from_binding_this_thread() {
  auto* const find_own_place = find_in_binding_openmp<int()>("omp_get_place_num");
  if (find_own_place == nullptr) return;
  const CpuSet own = CpuSet::of_this_thread();
  static_cast<void>(find_own_place());
  own.apply_to_this_thread();
}

}  // namespace isopool::os
