// error: the task of fold must take the sum by non-const reference, add to it in place
#include <isopool/isopool.hpp>

int main() { return isopool::ThreadPoolExecutor().fold(std::plus(), 0, std::plus(), std::views::iota(0, 9)); }
