// error: a process task cannot return a raw pointer or a view
#include <isopool/isopool.hpp>
#include <string_view>

int main() {
  isopool::ProcessPoolExecutor pool;
  pool.submit([](std::string_view text) { return text.substr(1); }, "text");
}
