#include <cstdio>

namespace {

[[gnu::destructor]] void print_number() { std::printf("%d", ISOPOOL_NUMBER_OF_LIBRARY); }

}  // namespace
