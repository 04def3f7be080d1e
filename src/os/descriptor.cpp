#include "os/descriptor.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/error.hpp"

namespace isopool::os {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor Descriptor::adopt(int result, const char* action) {
  if (result < 0) throw system_error(action);
  Descriptor made(result);
  return result > STDERR_FILENO ? std::move(made) : duplicate(result, action);
}

Descriptor Descriptor::duplicate(int number, const char* action) {
  const int copy = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) throw system_error(action);
  return Descriptor(copy);
}

bool closes_on_exec(int number) noexcept { return ::fcntl(number, F_GETFD) == FD_CLOEXEC; }

void point_at(int number, int source) noexcept {
  ::dup3(source, number, closes_on_exec(number) ? O_CLOEXEC : 0);
}

FileId file_id(int descriptor) noexcept {
  struct stat status{};
  if (::fstatat(descriptor, "", &status, AT_EMPTY_PATH) != 0) return {};
  return {status.st_dev, status.st_ino};
}

}  // namespace isopool::os
