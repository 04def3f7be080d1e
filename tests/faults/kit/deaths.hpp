#pragma once

#include <cstdint>

namespace faults {

// The ways in which a task can end its process.
enum class Death : std::uint8_t {
  null_write,
  null_call,
  null_write_with_signals_blocked,
  null_write_on_another_thread,
  stack_overflow,
  read_past_end_of_file,
  divide_by_zero,
  abort,
  failed_assert,
  terminate,
  throw_on_another_thread,
  sigkill,
  sigterm,
  exit_0,
  exit_3,
  exit_3_on_another_thread,
  quick_exit_3,
  underscore_exit_3,
  exec,
  thread_exit,
};

// A task. It never returns.
int die(Death death);

// The line of deaths.cpp at which Death::null_write faults.
int null_write_line();

}  // namespace faults
