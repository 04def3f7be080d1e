#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "subprocess.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

std::vector<std::string> sorted_lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

// Returns its first line, or else its status.
std::string sweep_to_the_end(const std::vector<std::string>& arguments) {
  Example run("parameter_sweep", arguments);
  const std::vector<std::string> lines = run.read_lines();
  const int status = run.wait_for_status();
  return status == 0 ? lines.at(0) : std::to_string(status);
}

TEST(ParameterSweep, RecordsEachTrialOnceThoughItIsInterrupted) {
  const std::string whole = scratch_path();
  EXPECT_EQ(sweep_to_the_end({whole, "3", "threads"}), "100 trials to run");
  ASSERT_EQ(sorted_lines_of(whole).size(), 101U);

  const std::string resumed = scratch_path();
  for (const int signal : {SIGINT, SIGKILL}) {
    Example run("parameter_sweep", {resumed, "1"});
    for (int line = 0; line != 4; ++line) run.read_line();
    run.signal_with_descendants(signal);
    run.wait_for_status();
  }
  EXPECT_LE(std::stoi(sweep_to_the_end({resumed, "5"})), 94);
  EXPECT_EQ(sorted_lines_of(resumed), sorted_lines_of(whole));

  // The torn line still has five numbers.
  std::filesystem::resize_file(resumed, std::filesystem::file_size(resumed) - 3);
  EXPECT_EQ(sweep_to_the_end({resumed}), "1 trials to run");
  EXPECT_EQ(sorted_lines_of(resumed), sorted_lines_of(whole));
}

TEST(ParameterSweep, ReadsWhatASpreadsheetSavesAndLeavesAnyOtherFileAlone) {
  const std::string saved = scratch_path();
  std::ofstream(saved)
      << "\xEF\xBB\xBF\"reorder_below\",order_size,sold,missed,profit\r\n5,20,1,2,-3\r\n,,,,\r\n";
  EXPECT_EQ(sweep_to_the_end({saved}), "99 trials to run");
  std::ofstream(saved, std::ios::app) << "a note";
  EXPECT_EQ(sweep_to_the_end({saved}), "1");

  const std::string other = scratch_path();
  std::ofstream(other) << "my notes";
  EXPECT_EQ(sweep_to_the_end({other}), "1");
  EXPECT_EQ(sorted_lines_of(other), std::vector<std::string>{"my notes"});
}

}  // namespace
}  // namespace isopool::test
