#pragma once

namespace isopool::test {

// In a worker, the rank that it belongs to.
int own_rank();

}  // namespace isopool::test
