// A library with a task, which a test loads after it has made a pool.

#include <isopool/task.hpp>

extern "C" int late_negate(int value) { return -value; }
ISOPOOL_TASK(late_negate);
