#pragma once

#include <gtest/gtest.h>

#include <isopool/mpi_pool_executor.hpp>

namespace isopool::test {

using Executors = testing::Types<MpiPoolExecutor>;
using IsolatingExecutors = Executors;

}  // namespace isopool::test
