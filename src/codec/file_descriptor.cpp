#include "isopool/file_descriptor.hpp"

#include <fcntl.h>

#include <string>

#include "heap/descriptor_extent.hpp"
#include "isopool/errors.hpp"
#include "os/error.hpp"
#include "os/proc.hpp"

namespace isopool {

FileDescriptor::FileDescriptor(int number) {
  if (number == -1) return;
  if (::fcntl(number, F_GETFD) < 0 || os::is_stand_in(number))
    throw os::system_error("adopt descriptor " + std::to_string(number), EBADF);
  extent_ = detail::DescriptorExtent::adopt(os::Descriptor(number));
}

FileDescriptor FileDescriptor::duplicate(int number) {
  constexpr const char* action = "duplicate a descriptor";
  if (os::is_stand_in(number)) throw os::system_error(action, EBADF);
  return FileDescriptor(os::Descriptor::duplicate(number, action).release());
}

int FileDescriptor::get() const noexcept { return extent_ ? extent_->file->get() : -1; }

void FileDescriptor::save(detail::Writer& writer) const {
  writer.write(extent_ != nullptr);
  if (!extent_) return;
  writer.write_array(writer.descriptor_sender != nullptr ? writer.descriptor_sender->send(*extent_) : extent_,
                     false);
}

void FileDescriptor::load(detail::Reader& reader) {
  extent_.reset();
  if (!reader.read<bool>()) return;
  detail::Extent& named = *reader.read_array();
  if (named.use != detail::Use::descriptor)
    throw SerializationError("a SharedArray was deserialized as a FileDescriptor");
  extent_ = static_cast<detail::DescriptorExtent&>(named).open_here();
}

}  // namespace isopool
