#include "os/error.hpp"

#include <mutex>

#include "os/fork.hpp"

namespace isopool::os {
namespace {

const char* likely_cause(int code) {
  switch (code) {
    case EMFILE:
    case ENFILE:
    case ETOOMANYREFS:
      return " (out of file descriptors: see ulimit -n)";
    case EAGAIN:
      return " (out of processes, threads or memory for their stacks: see ulimit -u and ulimit -v)";
    case ENOMEM:
      return " (out of memory or address space: see ulimit -v and vm.max_map_count)";
    case EFBIG:
      return " (shared memory counts against the file size limit: see ulimit -f)";
    case EDEADLK:
      return " (a fork handler of the program, or a lock that was held at the fork, blocks for ever)";
    default:
      return "";
  }
}

}  // namespace

std::system_error system_error(const std::string& action, int code) {
  const std::lock_guard lock(runtime_mutex());  // the code's words come from a message catalogue
  return {code, std::generic_category(), "isopool cannot " + action + likely_cause(code)};
}

int current_error_code() noexcept {
  try {
    throw;
  } catch (const std::system_error& error) {
    return error.code().value();
  } catch (...) {
    return ENOMEM;
  }
}

}  // namespace isopool::os
