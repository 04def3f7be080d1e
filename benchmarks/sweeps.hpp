// Loops and tasks of rising cost, which isopool, oneTBB and OpenMP each run in their own way.
#pragma once

#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "harness.hpp"

namespace bench {

using Word = std::uint64_t;

// Dependent steps of about 2 ns each. It is compiled apart, so that every caller runs the same code.
Word churn(Word seed, int rounds);

inline Word sum_of(const std::vector<Word>& values) {
  return std::accumulate(values.begin(), values.end(), Word{0});
}

// `run.operator()<Rounds>(count)` churns the numbers below `count`, and returns the sum of the results.
template <int Rounds, class Run>
void report_sweep_point(std::string_view who, const std::string& figure, Word count, int samples, Run run) {
  Word expected = 0;
  for (Word i = 0; i != count; ++i) expected += churn(i, Rounds);
  const Timing timing = measure({.samples = samples}, [&] {
    check(run.template operator()<Rounds>(count) == expected, "the sum is right");
  });
  report(who, figure + "_us", 1e6 * timing.wall);
  report(who, figure + "_caller_ns", 1e9 * timing.own_cpu / static_cast<double>(count));
}

template <class Run>
void report_loops(std::string_view who, Run run) {
  report_sweep_point<5>(who, "loop_10ns", 2'000'000, 5, run);
  report_sweep_point<50>(who, "loop_100ns", 500'000, 5, run);
  report_sweep_point<500>(who, "loop_1us", 50'000, 5, run);
  report_sweep_point<500>(who, "short_loop", 200, 501, run);
}

template <class Run>
void report_sums(std::string_view who, Run run) {
  report_sweep_point<5>(who, "reduce_10ns", 2'000'000, 5, run);
  report_sweep_point<50>(who, "reduce_100ns", 500'000, 5, run);
}

// `run(values)` replaces each value by five rounds of churning it.
template <class Array, class Run>
void report_in_place(std::string_view who, Run run) {
  Array values(2'000'000);
  std::iota(values.begin(), values.end(), Word{0});
  int rounds = 0;
  const Timing timing = measure({.samples = 5}, [&] { run(values), rounds += 5; });
  for (Word i = 0; i != values.size(); ++i) check(values[i] == churn(i, rounds), "each value is right");
  report(who, "in_place_10ns_us", 1e6 * timing.wall);
}

template <class Run>
void report_tasks(std::string_view who, Run run) {
  report_sweep_point<0>(who, "tasks_empty", 200'000, 7, run);
  report_sweep_point<500>(who, "tasks_1us", 50'000, 5, run);
}

}  // namespace bench
