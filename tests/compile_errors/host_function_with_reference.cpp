// error: a HostFunction cannot take a non-const reference
#include <isopool/isopool.hpp>

int main() {
  const isopool::HostFunction<void(int&)> increment([](int& n) { ++n; });
}
