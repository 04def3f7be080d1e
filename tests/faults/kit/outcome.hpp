#pragma once

#include <exception>
#include <string>

#include <isopool/future.hpp>

// Outcomes as text, so that one comparison checks one and a failure shows what came instead.
namespace faults {

// "signal 11" or "exit 3" for a WorkerCrashed, the type's name for isopool's other errors, else what().
std::string describe(const std::exception_ptr& error);
std::string message_of(const std::exception_ptr& error);

// Waits, then gives the value in decimal or describes the error.
std::string outcome(const isopool::Future<int>& future);

std::string by_signal(int signal);
std::string answered(int id);
bool is_crash(const std::string& description);

}  // namespace faults
