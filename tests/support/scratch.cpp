#include "support/scratch.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace isopool::test {
namespace {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    if (::mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    if (::getpid() == creator_) std::filesystem::remove_all(path_, ignored);
  }

  // Forked children share the directory and a copy of the count, so the name includes the pid.
  std::string next_path() {
    return path_ + '/' + std::to_string(::getpid()) + '-' + std::to_string(count_++);
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "isopool-test-XXXXXX";
  pid_t creator_ = ::getpid();
  std::atomic<unsigned> count_ = 0;
};

}  // namespace

std::string scratch_path() {
  static ScratchDirectory directory;
  return directory.next_path();
}

}  // namespace isopool::test
