#include "support/counter.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <ctime>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "support/scratch.hpp"

namespace isopool::test {
namespace {

// The first word of a file, mapped for the length of one operation.
class MappedWord {
 public:
  explicit MappedWord(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) throw std::system_error(errno, std::generic_category(), "open counter '" + path + "'");
    void* const address = ::mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    const int error = errno;
    ::close(file);
    if (address == MAP_FAILED) throw std::system_error(error, std::generic_category(), "map " + path);
    word_ = static_cast<int*>(address);
  }
  MappedWord(const MappedWord&) = delete;
  MappedWord& operator=(const MappedWord&) = delete;
  ~MappedWord() { ::munmap(word_, sizeof(int)); }

  std::atomic_ref<int> atomic() const { return std::atomic_ref(*word_); }
  void wake_all() const { ::syscall(SYS_futex, word_, FUTEX_WAKE, INT_MAX); }

  // False once the deadline, on CLOCK_MONOTONIC, has passed.
  bool sleep_while(int seen, const timespec& deadline) const {
    return ::syscall(SYS_futex, word_, FUTEX_WAIT_BITSET, seen, &deadline, nullptr, FUTEX_BITSET_MATCH_ANY) ==
               0 ||
           errno != ETIMEDOUT;
  }

 private:
  int* word_ = nullptr;
};

}  // namespace

Counter Counter::create() {
  Counter counter;
  counter.path_ = scratch_path();
  std::ofstream(counter.path_) << std::string(sizeof(int), '\0');
  return counter;
}

int Counter::increment() const {
  const MappedWord word(path_);
  const int count = ++word.atomic();
  word.wake_all();
  return count;
}

int Counter::value() const { return MappedWord(path_).atomic().load(); }

void Counter::wait_for(int target) const {
  const MappedWord word(path_);
  timespec deadline{};
  ::clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += patience.count();
  for (int seen = word.atomic().load(); seen < target; seen = word.atomic().load()) {
    if (!word.sleep_while(seen, deadline) && word.atomic().load() < target) {
      throw std::runtime_error("a counter stayed at " + std::to_string(seen) + ", short of " +
                               std::to_string(target));
    }
  }
}

}  // namespace isopool::test
