#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "kit/deaths.hpp"

// The catalogue of tasks that the fault and stress tests share. Those with an `id` record each run on the
// board.
namespace faults {

int echo(int value);
int own_pid();

// What the tasks with an `id` return. No two ids share it, and it is never the id itself.
int answer_for(int id);
int answer(int id);
int answer_after(int id, int microseconds);
int answer_or_crash(int id, bool crash);
int answer_after_crashes(int id, int crashes);

// These add to `Board::started`. The first then waits for `Board::released`.
int hold();
int hold_until_stop_requested();
int spin_with_signals_blocked();

enum class Mishap : std::uint8_t { none, exception, crash, overrun };
int answer_or_suffer(int id, Mishap mishap);

// Bytes that depend on both the id and their position.
std::string bytes_for(int id, std::size_t size);
std::string echo_bytes(int id, std::string bytes, bool crash);

// Keeps the CPU, which a sleep would not, and is exact to the microsecond.
void spin_for(std::chrono::microseconds time);

}  // namespace faults
