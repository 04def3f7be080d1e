// A Monte Carlo sweep: how does a year of trading end at each level of leverage?
//
// Every task resamples one large table of daily returns, which all workers read in place. A year's seed is
// its number, and reduce() adds the years up in the same way on any number of workers. So even the last digit
// of the output does not depend on them.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <random>
#include <ranges>
#include <string_view>

#include <isopool/isopool.hpp>

constexpr std::size_t table_size = 4'000'000;
constexpr int leverage_levels = 8;
constexpr unsigned years = 4000;
constexpr int days_per_year = 252;

struct Tally {
  friend Tally operator+(const Tally& a, const Tally& b) {
    return {a.final_wealth + b.final_wealth, a.years_halved + b.years_halved};
  }

  double final_wealth = 0;  // Summed over the years, each of which starts with 1.
  int years_halved = 0;
};

// A function object carries what all items share. Of the table, only a handle travels.
struct SimulateYear {
  // The same year meets the same days at every level, so levels differ by leverage alone.
  Tally operator()(unsigned year) const {
    std::mt19937_64 random(year);
    std::uniform_int_distribution<std::size_t> any_day(0, daily_returns.size() - 1);
    double wealth = 1;
    double lowest = 1;
    for (int day = 0; day < days_per_year; ++day) {
      wealth *= std::max(0.0, 1 + leverage * daily_returns[any_day(random)]);
      lowest = std::min(lowest, wealth);
    }
    return {wealth, lowest <= 0.5 ? 1 : 0};
  }

  isopool::SharedArray<const double> daily_returns;
  double leverage = 1;
};

// Stands in for measured data, which would be read from a file straight into the array.
isopool::SharedArray<const double> synthetic_daily_returns() {
  isopool::SharedArray<double> table(table_size);
  std::mt19937_64 random(years);  // NOLINT(*-msc32-c, *-msc51-cpp): a seed that no year uses
  std::normal_distribution<double> daily_return(0.0003, 0.012);
  for (double& value : table) value = daily_return(random);
  return table;
}

int main(int argc, char** argv) {
  int workers = isopool::usable_cpus();
  if (argc > 1) {
    const std::string_view text = argv[1];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), workers);
    if (argc > 2 || error != std::errc() || end != text.end() || workers < 1 || workers > 4096) {
      std::fputs("usage: monte_carlo [WORKERS]   (from 1 to 4096)\n", stderr);
      return 2;
    }
  }

  isopool::ProcessPoolExecutor pool(workers);
  const isopool::SharedArray<const double> daily_returns = synthetic_daily_returns();

  std::puts("leverage         mean wealth  years in which it halved");
  for (int level = 1; level <= leverage_levels; ++level) {
    const SimulateYear simulate{daily_returns, 0.5 * level};
    const Tally total = pool.reduce(std::plus(), Tally(), simulate, std::views::iota(0U, years));
    std::printf("%8.1f  %18.16f  %23.2f%%\n", simulate.leverage, total.final_wealth / years,
                100.0 * total.years_halved / years);
  }
}
