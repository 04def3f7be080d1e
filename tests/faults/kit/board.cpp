#include "kit/board.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <memory>
#include <system_error>

namespace faults {

void SharedCounter::add() {
  ++count_;
  syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedCounter::wait_for(int count) const {
  for (int seen = value(); seen < count; seen = value()) {
    syscall(SYS_futex, &count_, FUTEX_WAIT, seen, nullptr, nullptr, 0);
  }
}

void Board::reset() { std::construct_at(this); }

Board& board() {
  static Board& shared = []() -> Board& {
    void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mapping the board");
    return *std::construct_at(static_cast<Board*>(memory));
  }();
  return shared;
}

}  // namespace faults
