#pragma once

namespace isopool::detail {

#ifndef __clang__
/// Never called. Under GCC's --coverage, a call of execv makes the linker add the functions with which a
/// worker resets and writes its counts. Clang always adds them.
[[gnu::used]] inline void link_coverage_functions(const char* path, char* const* arguments) {
  __builtin_execv(path, arguments);
}
#endif

}  // namespace isopool::detail
