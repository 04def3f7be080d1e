#pragma once

#include <string>

namespace isopool::test {

// A fresh path in a directory that is removed when the test program exits.
std::string scratch_path();

}  // namespace isopool::test
