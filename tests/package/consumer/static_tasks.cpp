#include <isopool/isopool.hpp>

#include "tasks.hpp"

std::string greet(const std::string& name) { return "hello, " + name; }
ISOPOOL_TASK(greet);
