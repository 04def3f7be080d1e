// Counts the lines that match a pattern in every file under some folders, as `LC_ALL=C grep -rEc` does.
//
// std::regex makes this a real test of isolation. It recurses for each character, so `a.*b` overflows the
// stack on a long line, and it backtracks, so `(a+)+b` never finishes on a line of 40 a's. On the process
// pool, either costs the one file.

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <regex>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <boost/serialization/string.hpp>

#include <isopool/isopool.hpp>

#ifdef SEARCH_FILES_WITH_MPI
#include <isopool/mpi_pool_executor.hpp>
using IsolatingPool = isopool::MpiPoolExecutor;
#else
using IsolatingPool = isopool::ProcessPoolExecutor;
#endif

namespace fs = std::filesystem;

constexpr std::string_view usage = R"(usage: search_files [--threads] [--timeout SECONDS] [--] PATTERN PATH...

Prints path:count for each file under PATH with lines that match PATTERN, a POSIX extended
regular expression. Exits with 0 if every file was searched, 1 if not, and 2 on bad usage.

  --threads          use threads, not processes: a crash then ends the whole search
  --timeout SECONDS  give up on a file after this long (a thread stops only between lines)
)";

// POSIX extended syntax in which, as for grep, a newline separates alternatives.
std::regex compile(const std::string& pattern) { return std::regex(pattern, std::regex::egrep); }

// The task. A function object with serialize() needs no registration.
struct CountMatchingLines {
  std::string pattern;

  std::size_t operator()(const fs::path& path) const {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), "cannot open");

    const std::regex regex = compile(pattern);
    std::size_t count = 0;
    for (std::string text; std::getline(file, text) && !isopool::this_task::stop_requested();) {
      if (!file.eof()) text += '\n';
      // grep also ends a line at a NUL byte.
      for (auto start = text.cbegin(); start != text.cend();) {
        const auto end = std::find_if(start, text.cend(), [](char c) { return c == '\n' || c == '\0'; });
        if (std::regex_search(start, end, regex)) ++count;
        start = end == text.cend() ? end : end + 1;
      }
    }
    if (file.bad()) throw std::system_error(errno, std::generic_category(), "cannot read");
    return count;
  }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & pattern;
  }
};

struct Request {
  bool help = false;
  bool threads = false;
  isopool::Timeout timeout;
  std::string pattern;
  std::vector<fs::path> roots;
};

isopool::Timeout parse_timeout(std::string_view text) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error == std::errc() && end == text.end() && seconds > 0) return std::chrono::duration<double>(seconds);
  throw std::invalid_argument("--timeout needs a positive number of seconds, not '" + std::string(text) +
                              "'");
}

Request parse_arguments(std::span<char*> arguments) {
  Request request;
  std::vector<std::string> operands;
  bool options_ended = false;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string argument = *next++;
    if (options_ended || !argument.starts_with("--")) {
      operands.push_back(argument);
    } else if (argument == "--") {
      options_ended = true;
    } else if (argument == "--help") {
      request.help = true;
      return request;
    } else if (argument == "--threads") {
      request.threads = true;
    } else if (argument == "--timeout") {
      request.timeout = parse_timeout(next == arguments.end() ? "" : *next++);
    } else if (argument.starts_with("--timeout=")) {
      request.timeout = parse_timeout(argument.substr(argument.find('=') + 1));
    } else {
      throw std::invalid_argument("unknown option '" + argument + "'; see --help");
    }
  }
  if (operands.size() < 2) throw std::invalid_argument("expected a pattern and a path; see --help");

  request.pattern = operands.front();
  request.roots.assign(operands.begin() + 1, operands.end());
  try {
    compile(request.pattern);
  } catch (const std::regex_error& error) {
    const char* const cause =
        error.code() == std::regex_constants::error_escape
            ? R"(POSIX has no such escape; for \d, \s and \w use [0-9], [[:space:]] and [[:alnum:]_])"
            : error.what();
    throw std::invalid_argument("bad pattern '" + request.pattern + "': " + cause);
  }
  return request;
}

struct Listing {
  std::vector<fs::path> files;
  std::vector<std::string> failures;

  // As grep -r does, this passes over links, pipes and devices inside a folder.
  void add_folder(const fs::path& folder) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      std::error_code entry_error;
      const fs::file_type type = entry->symlink_status(entry_error).type();
      if (type == fs::file_type::directory) add_folder(entry->path());
      if (type == fs::file_type::regular) files.push_back(entry->path());
      if (entry_error) failures.push_back(entry->path().string() + ": " + entry_error.message());
    }
    if (error) failures.push_back(folder.string() + ": cannot list: " + error.message());
  }
};

Listing list_files(const std::vector<fs::path>& roots) {
  Listing listing;
  for (const fs::path& root : roots) {
    std::error_code error;
    const bool is_folder = fs::is_directory(root, error);
    if (error) throw std::invalid_argument("cannot search '" + root.string() + "': " + error.message());
    if (is_folder) {
      listing.add_folder(root);
    } else {
      listing.files.push_back(root);
    }
  }
  std::ranges::sort(listing.files);
  return listing;
}

std::string describe(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  }
}

// Returns whether every file was searched.
template <isopool::Executor Pool>
bool search(const Request& request) {
  Pool pool;
  auto [files, failures] = list_files(request.roots);

  // The report waits for the end, so that it does not write over the progress bar.
  std::string report;
  std::size_t files_searched = 0;
  std::size_t files_matched = 0;
  const isopool::MapOptions options{.task = {.timeout = request.timeout},
                                    .on_progress = isopool::progress_bar()};
  for (const auto& outcome : pool.map(options, CountMatchingLines{request.pattern}, files).outcomes()) {
    const std::string& path = files[outcome.index()].native();
    if (!outcome.ok()) {
      failures.push_back(path + ": " + describe(outcome.exception()));
      continue;
    }
    ++files_searched;
    if (outcome.value() == 0) continue;
    ++files_matched;
    report += path + ':' + std::to_string(outcome.value()) + '\n';
  }

  if (!(std::cout << report << std::flush)) throw std::runtime_error("cannot write to standard output");
  for (const std::string& failure : failures) std::cerr << "failed: " << failure << '\n';
  std::cerr << "files: " << files_searched << " searched, " << files_matched << " with a match, "
            << failures.size() << " failed\n";
  return failures.empty();
}

int main(int argc, char** argv) try {
  const Request request = parse_arguments({argv + 1, argv + argc});
  if (request.help) {
    std::cout << usage;
    return 0;
  }
  const bool complete =
      request.threads ? search<isopool::ThreadPoolExecutor>(request) : search<IsolatingPool>(request);
  return complete ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "search_files: " << error.what() << '\n';
  return 2;
}
