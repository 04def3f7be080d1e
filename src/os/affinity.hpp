// The CPUs that a thread may run on.
#pragma once

#include <sched.h>

#include <array>
#include <optional>

namespace isopool::os {

class CpuSet {
 public:
  [[nodiscard]] static CpuSet of_this_thread() noexcept { return of(0); }
  /// The same, unless OpenMP has bound the thread to one place. It does that to the main thread before
  /// `main`, under `OMP_PROC_BIND` or `OMP_PLACES`. Then these are the CPUs that the program was given.
  [[nodiscard]] static CpuSet of_program();
  /// Returns nothing unless those two differ.
  [[nodiscard]] static std::optional<CpuSet> before_binding();

  void apply_to_this_thread() const noexcept;
  [[nodiscard]] int count() const noexcept { return CPU_COUNT_S(sizeof mask, mask.data()); }

  std::array<cpu_set_t, 8192 / CPU_SETSIZE> mask{};  // the most that Linux can be built for

 private:
  [[nodiscard]] static CpuSet of(pid_t thread) noexcept;
  [[nodiscard]] bool includes(const CpuSet& other) const noexcept;
};

/// While this lives, the thread has all the program's CPUs, and so have the threads and processes that it
/// starts.
class Unbound {
 public:
  Unbound() {
    if (const std::optional<CpuSet> all = CpuSet::before_binding()) {
      own_ = CpuSet::of_this_thread();
      all->apply_to_this_thread();
    }
  }
  Unbound(const Unbound&) = delete;
  Unbound& operator=(const Unbound&) = delete;
  ~Unbound() {
    if (own_) own_->apply_to_this_thread();
  }

 private:
  std::optional<CpuSet> own_;
};

/// GCC's OpenMP binds any thread to its first place as that begins its first parallel region, which would put
/// all workers on one CPU. This has it do so now, and undoes it.
void keep_openmp_from_binding_this_thread();

}  // namespace isopool::os
