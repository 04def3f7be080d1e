#include "schedule/option_checks.hpp"

#include <stdexcept>
#include <string>

namespace isopool::detail {

void check_max_workers(int workers) {
  if (workers >= 1 && workers <= most_workers) return;
  throw std::invalid_argument("isopool: max_workers must be from 1 to " + std::to_string(most_workers) +
                              ", not " + std::to_string(workers));
}

namespace {

void validate_sandbox(const PoolOptions& options) {
  if (options.fork_server != nullptr) {
    throw std::invalid_argument(
        "isopool: a sandboxed pool starts a server of its own, which has none of the program's memory; leave "
        "fork_server unset");
  }
  if (!options.keep_descriptors.empty()) {
    throw std::invalid_argument(
        "isopool: sandboxed workers inherit no descriptors; leave keep_descriptors empty, and pass a "
        "FileDescriptor to the task that needs it");
  }
  if (options.sandbox->result_limit == 0)
    throw std::invalid_argument("isopool: result_limit must be at least 1");
  for (const std::string& entry : options.sandbox->environment) {
    if (entry.starts_with('=') || entry.find('=') == std::string::npos ||
        entry.find('\0') != std::string::npos)
      throw std::invalid_argument("isopool: an entry of a sandbox's environment must be NAME=value, not \"" +
                                  entry + '"');
  }
}

}  // namespace

PoolOptions with_sandbox_defaults(PoolOptions options) {
  if (!options.sandbox) return options;
  options.start_method = StartMethod::spawn;
  options.memory_limit = options.memory_limit.value_or(std::size_t{2} << 30);
  return options;
}

void validate(const PoolOptions& options) {
  if (options.sandbox) validate_sandbox(options);
  check_max_workers(options.max_workers.value_or(1));
  const auto refuse_zero = [](const std::optional<std::size_t>& option, const std::string& name) {
    if (option == 0U) {
      throw std::invalid_argument("isopool: " + name + " must be at least 1; leave it unset for no limit");
    }
  };
  refuse_zero(options.max_pending, "max_pending");
  refuse_zero(options.max_tasks_per_worker, "max_tasks_per_worker");
  refuse_zero(options.memory_limit, "memory_limit");
  if (options.threads_per_worker.value_or(1) < 1)
    throw std::invalid_argument("isopool: threads_per_worker must be at least 1, or else left unset");
  if (options.start_method > StartMethod::spawn)
    throw std::invalid_argument("isopool: start_method must be fork or spawn");
  if (options.stack_size == 0U)
    throw std::invalid_argument("isopool: stack_size must be at least 1, or else left unset");
  if (options.rank_timeout < std::chrono::milliseconds(100))
    throw std::invalid_argument(
        "isopool: rank_timeout must be at least 100 ms, or ranks would be lost for nothing");
  if (options.start_timeout == std::chrono::seconds(0)) {
    throw std::invalid_argument("isopool: start_timeout must be more than zero; leave it unset for no limit");
  }
}

}  // namespace isopool::detail
