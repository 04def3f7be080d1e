// A program with global pools, whose first argument says what to do. It prints a line each time main runs.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <iostream>
#include <locale>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <isopool/isopool.hpp>

namespace {

const isopool::PoolOptions spawning{.max_workers = 1, .start_method = isopool::StartMethod::spawn};

template <class Action>
std::string error_of(Action action) {
  try {
    action();
    return "no error";
  } catch (const std::exception& error) {
    return error.what();
  }
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

std::string output_of(const char* command) {
  std::string text(100, '\0');
  std::FILE* const output = popen(command, "r");
  text.resize(std::fread(text.data(), 1, text.size(), output));
  pclose(output);
  return text;
}

// Static initializers, which run in the program and again in the fresh run.
const bool clears_environment = is_set("CLEAR_ENVIRONMENT") && clearenv() == 0;
const auto global_pool = is_set("GLOBAL_POOL") || clears_environment
                             ? std::make_unique<isopool::ProcessPoolExecutor>(spawning)
                             : nullptr;
isopool::ThreadPoolExecutor global_threads(1);
const std::string use_by_initializer = error_of([] { global_threads.submit([] {}).result(); });
const std::string started_by_initializer =
    is_set("GLOBAL_POOL") ? output_of("printf %s \"sh ran$LD_PRELOAD\"") : "";
const bool fails_again = is_set("FAIL_AGAIN") && use_by_initializer != "no error" && (_exit(9), true);
const bool hangs_again = is_set("HANG_AGAIN") && use_by_initializer != "no error" && sleep(60) == 0;

const std::string first_directory = std::filesystem::current_path();
const int global_file = open("/dev/null", O_WRONLY | O_CLOEXEC);
const isopool::SharedArray<int> global_array(1);

void use_globals() {
  std::filesystem::current_path("/");
  isopool::ForkServer server(isopool::StartMethod::spawn);
  isopool::PoolOptions options{.max_workers = 1, .fork_server = &server};
  isopool::ProcessPoolExecutor pool(options);
  std::cout << pool.submit([] { return first_directory; }).result() << '\n';
  const auto write_to_array = [] {
    std::signal(SIGSEGV, [](int) { _exit(7); });
    global_array[0] = 1;
  };
  std::cout << error_of([&] { pool.submit(write_to_array).result(); }) << '\n';
  const int number = pool.submit([] { return global_file; }).result();
  pool.shutdown();  // which frees that number here
  options.keep_descriptors = {fcntl(STDOUT_FILENO, F_DUPFD, number)};
  std::cout << error_of([&] { isopool::ProcessPoolExecutor(options).submit([] {}).result(); }) << '\n';
}

// Says whether the workers have the library that PROBE names, after LD_PRELOAD has been turned round.
void change_preload() {
  is_set("LD_PRELOAD") ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", std::getenv("PROBE"), 1);
  const auto has_library = [] { return dlopen(std::getenv("PROBE"), RTLD_LAZY | RTLD_NOLOAD) != nullptr; };
  std::cout << isopool::ProcessPoolExecutor(spawning).submit(has_library).result() << '\n';
}

// Writes a title for ps over the arguments and the first environment, as setproctitle() does. Then says
// whether the workers have the library that PROBE names.
void set_title() {
  char* const begin = program_invocation_name;
  program_invocation_name = strdup(begin);
  char* end = begin;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    end = *entry + std::strlen(*entry);
    *entry = strdup(*entry);
  }
  if (is_set("PADDED")) std::fill(begin, end, '\0');
  const std::string title = std::string(static_cast<std::size_t>(end - begin) - 20, '.') + " queue=high";
  std::memcpy(begin, title.c_str(), title.size() + 1);
  const auto has_library = [] { return dlopen(std::getenv("PROBE"), RTLD_LAZY | RTLD_NOLOAD) != nullptr; };
  std::cout << isopool::ProcessPoolExecutor(spawning).submit(has_library).result() << '\n';
}

void use_global_pool() {
  std::cout << use_by_initializer << '\n'
            << global_pool->submit([] { return use_by_initializer; }).result() << '\n'
            << global_pool->submit([] { return error_of([] { global_pool->submit([] {}); }); }).result()
            << '\n'
            << global_pool->submit([] { return started_by_initializer; }).result() << '\n';
}

void make_a_pool() {
  isopool::PoolOptions options = spawning;
  if (is_set("RUN_FIRST")) output_of(std::getenv("RUN_FIRST"));
  if (is_set("HANG_AGAIN")) options.start_timeout = std::chrono::milliseconds(100);
  std::cout << error_of([&] { isopool::ProcessPoolExecutor(options).submit([] {}).result(); }) << '\n';
}

std::mutex log_mutex;

// Takes the program's own lock, and those of the allocator, the locale and the time zone.
std::size_t log_a_line() {
  const std::scoped_lock lock(log_mutex);
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::ostringstream line;
  line << localtime_r(&now, &parts)->tm_year << std::string(5000, 'x');
  return line.str().size();
}

void make_pools_among_busy_threads() {
  const auto keep_doing = [](void (*action)()) {
    return std::jthread([action](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) action();
    });
  };
  std::locale::global(std::locale(std::locale::classic(), new std::numpunct<char>));
  const std::jthread logger = keep_doing([] { log_a_line(); });
  const std::jthread loader = keep_doing([] { dlclose(dlopen("libresolv.so.2", RTLD_NOW)); });
  int answers = 0;
  for (int pools = std::stoi(std::getenv("POOLS")); pools != 0; --pools) {
    answers +=
        isopool::ProcessPoolExecutor(spawning).submit([] { return log_a_line(); }).result() > 5000 ? 1 : 0;
  }
  std::cout << answers << " answers\n";
}

}  // namespace

int main(int argc, char** argv) {
  std::cout << "main\n" << std::flush;
  const std::map<std::string, void (*)()> programs{
      {"global", use_global_pool}, {"one", make_a_pool}, {"globals", use_globals},
      {"preload", change_preload}, {"title", set_title}, {"busy", make_pools_among_busy_threads}};
  programs.at(argc == 2 ? argv[1] : "")();
}
