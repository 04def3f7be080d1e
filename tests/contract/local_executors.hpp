#pragma once

#include <gtest/gtest.h>

#include <isopool/isopool.hpp>

namespace isopool::test {

using Executors = testing::Types<ThreadPoolExecutor, ProcessPoolExecutor>;

// Those whose tasks run in another process.
using IsolatingExecutors = testing::Types<ProcessPoolExecutor>;

}  // namespace isopool::test
