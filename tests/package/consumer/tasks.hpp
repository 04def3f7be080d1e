#pragma once

#include <sys/types.h>

#include <string>

namespace isopool {
class ProcessPoolExecutor;
}

// In the static library.
std::string greet(const std::string& name);

// In the shared library, which hides all else.
[[gnu::visibility("default")]] pid_t process_id();
[[gnu::visibility("default")]] int negate_on(isopool::ProcessPoolExecutor& pool, int n);
