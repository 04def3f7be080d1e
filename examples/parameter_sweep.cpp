// Tries stock policies for a shop against a table of daily demand, and records what each earns.
//
//   parameter_sweep RESULTS.csv [WORKERS [threads|processes]]
//
// Each finished trial is appended to the file at once. After Ctrl-C or a kill, the same command goes on with
// the trials that the file lacks, so each is recorded exactly once. A trial's seed comes from its policy,
// which makes its result the same in every run.
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <compare>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <isopool/isopool.hpp>
#include <iterator>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace {

struct Policy {
  friend std::strong_ordering operator<=>(const Policy&, const Policy&) = default;

  int reorder_below = 0;
  int order_size = 0;
};

struct Score {
  long sold = 0;
  long missed = 0;
  long profit = 0;
};

Score simulate(const Policy& policy, const std::vector<int>& demand, int price) {
  // Unlike the distributions, this is the same in every standard library.
  std::mt19937 random(static_cast<unsigned>(1000 * policy.reorder_below + policy.order_size));
  Score score;
  int stock = 0;
  int days_to_delivery = 0;
  for (const int wanted : demand) {
    if (days_to_delivery == 1) stock += policy.order_size;
    if (days_to_delivery > 0) --days_to_delivery;
    const int sold = std::min(stock, wanted);
    stock -= sold;
    score.sold += sold;
    score.missed += wanted - sold;
    score.profit += sold * price - stock;
    if (days_to_delivery == 0 && stock < policy.reorder_below) {
      days_to_delivery = 1 + static_cast<int>(random() % 5);
      score.profit -= 300;
    }
  }
  return score;
}
ISOPOOL_TASK(simulate);

std::vector<int> make_demand() {
  std::mt19937 random(1);  // NOLINT(*-msc32-c, *-msc51-cpp): the run is to be repeatable
  std::vector<int> demand(1'000'000);
  for (int& wanted : demand) wanted = static_cast<int>(random() % 21);
  return demand;
}

// A line counts only once its newline is there. One that a kill has torn is cut off, and its trial runs
// again.
class ResultFile {
 public:
  explicit ResultFile(const std::string& path) : path_(path), lock_(lock(path)) {
    std::ifstream in(path, std::ios::binary);
    std::string text(std::istreambuf_iterator<char>(in), {});
    if (header.starts_with(text)) text.clear();
    if (!text.empty()) read_rows(text);
    std::filesystem::resize_file(path, text.rfind('\n') + 1);
    out_.open(path, std::ios::app);
    if (text.find('\n') == std::string::npos) append(header);
  }

  [[nodiscard]] bool has(const Policy& policy) const { return recorded_.contains(policy); }

  void record(const Policy& policy, const Score& score) {
    append(std::to_string(policy.reorder_below) + ',' + std::to_string(policy.order_size) + ',' +
           std::to_string(score.sold) + ',' + std::to_string(score.missed) + ',' +
           std::to_string(score.profit));
  }

 private:
  static inline const std::string header = "reorder_below,order_size,sold,missed,profit";

  // Two runs at once would record the same trials.
  static isopool::FileDescriptor lock(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) throw std::system_error(errno, std::generic_category(), path);
    isopool::FileDescriptor owned(file);
    if (::flock(file, LOCK_EX | LOCK_NB) != 0) throw std::runtime_error(path + " is in use by another run");
    return owned;
  }

  // A spreadsheet that has saved the file may have added quotes, a byte order mark and empty rows.
  void read_rows(const std::string& text) {
    const std::regex decoration("^\xEF\xBB\xBF|[\" \r]|,+\r?$");
    const std::regex row(R"((\d{1,6}),(\d{1,6}),\d+,\d+,-?\d+)");
    constexpr std::size_t longest_line = 200;
    std::istringstream lines(text);
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      const std::string plain = std::regex_replace(line.substr(0, longest_line), decoration, "");
      if (++number != 1 && lines.eof() && plain.find_first_not_of("0123456789,-") == std::string::npos)
        return;
      if (std::smatch fields; number != 1 && std::regex_match(plain, fields, row)) {
        recorded_.insert({std::stoi(fields[1]), std::stoi(fields[2])});
      } else if (number == 1 ? plain != header : !plain.empty()) {
        throw std::runtime_error(path_ + ", line " + std::to_string(number) + ": expected " +
                                 (number == 1 ? "" : "whole numbers for ") + header +
                                 ", with commas between them; mend the file, or name another");
      }
    }
  }

  void append(const std::string& line) {
    if (!(out_ << line << '\n' << std::flush)) throw std::system_error(errno, std::generic_category(), path_);
  }

  std::string path_;
  isopool::FileDescriptor lock_;
  std::set<Policy> recorded_;
  std::ofstream out_;
};

void sweep(isopool::Executor auto&& pool, ResultFile& results) {
  std::vector<Policy> left;
  for (int reorder_below = 5; reorder_below <= 50; reorder_below += 5) {
    for (int order_size = 20; order_size <= 200; order_size += 20) {
      if (const Policy policy{reorder_below, order_size}; !results.has(policy)) left.push_back(policy);
    }
  }
  std::printf("%zu trials to run\n", left.size());

  // The table reaches each worker once, and a slow trial does not keep later ones from the file.
  const auto demand = isopool::broadcast(make_demand());
  for (const auto& trial :
       pool.map_with_input({.ordered = false}, simulate, left, demand, isopool::broadcast(20))) {
    results.record(trial.input(), trial.value());
    std::printf("ordering %d below %d earns %ld\n", trial.input().order_size, trial.input().reorder_below,
                trial.value().profit);
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string kind = arguments.size() > 2 ? arguments[2] : "processes";
  if (arguments.empty() || arguments[0].starts_with('-') || (kind != "threads" && kind != "processes") ||
      (arguments.size() > 1 && !std::regex_match(arguments[1], std::regex(R"(\d{1,4})")))) {
    std::fputs("usage: parameter_sweep RESULTS.csv [WORKERS [threads|processes]]\n", stderr);
    return 2;
  }
  const int workers = arguments.size() > 1 ? std::stoi(arguments[1]) : isopool::usable_cpus();
  ResultFile results(arguments[0]);
  if (kind == "threads") {
    sweep(isopool::ThreadPoolExecutor(workers), results);
  } else {
    sweep(isopool::ProcessPoolExecutor(workers), results);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "parameter_sweep: %s\n", error.what());
  return 1;
}
