// The task with which the Executor concept tries out a pool.
#pragma once

namespace isopool::detail {

struct SampleTask {
  int operator()(int value) const { return value; }
};

}  // namespace isopool::detail
