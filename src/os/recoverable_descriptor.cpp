#include "os/recoverable_descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "os/proc.hpp"

namespace isopool::os {

RecoverableDescriptor::RecoverableDescriptor(Descriptor& descriptor, pid_t holder, int number)
    : descriptor_(descriptor),
      file_(file_id(descriptor.get())),
      flags_(::fcntl(descriptor.get(), F_GETFL)),
      holders_path_(proc_folder(holder) + "/fd/" + std::to_string(number)) {}

bool RecoverableDescriptor::is_intact() const noexcept { return file_id(descriptor_.get()) == file_; }

const Descriptor* RecoverableDescriptor::get() noexcept {
  if (is_intact()) return &descriptor_;
  descriptor_.release();  // the number is somebody else's now
  const Descriptor opened(::open(holders_path_.c_str(), flags_ | O_CLOEXEC));
  if (file_id(opened.get()) != file_) return nullptr;
  descriptor_ = Descriptor(::fcntl(opened.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  return descriptor_ ? &descriptor_ : nullptr;
}

}  // namespace isopool::os
