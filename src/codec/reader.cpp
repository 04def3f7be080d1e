#include <cstdint>
#include <utility>

#include "codec/archive.hpp"
#include "heap/heap.hpp"
#include "isopool/detail/codec/flat_bytes.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

void throw_bad_bool() {
  throw SerializationError("a bool is neither false nor true; see that the task sets each one");
}

void check_unused_bits(Bytes bitset, std::size_t used) {
  // A sandbox runs on little-endian machines only.
  for (std::size_t bit = used; bit != 8 * bitset.size(); ++bit) {
    if ((bitset[bit / 8] >> bit % 8 & std::byte{1}) != std::byte{0})
      throw SerializationError("a bitset has a bit past its end");
  }
}

const std::shared_ptr<Extent>& Reader::read_array(std::size_t size) {
  if (is_sandboxed())
    throw SerializationError("a sandboxed worker cannot send a FileDescriptor or a HostFunction");
  return read_attachment(size, 1);
}

const std::shared_ptr<Extent>& Reader::read_elements(std::size_t count, std::size_t element_size,
                                                     CheckElements check) {
  const std::shared_ptr<Extent>& named = read_attachment(count, element_size);
  return is_sandboxed() ? budget->copy_array(*named, count, element_size, check) : named;
}

const std::shared_ptr<Extent>& Reader::read_attachment(std::size_t count, std::size_t element_size) {
  const auto index = read<std::uint32_t>();
  if (index >= attachments_.size() || count > attachments_[index].extent->region.size / element_size)
    throw_truncated();
  return attachments_[index].extent;
}

void Reader::throw_truncated() {
  throw SerializationError(
      "more was deserialized than had been serialized; the type's save() and load() must mirror each other");
}

boost::archive::binary_iarchive& Reader::archive() {
  if (is_sandboxed())
    throw SerializationError("a sandboxed worker cannot send a type that needs serialize()");
  if (archive_ == nullptr) archive_ = open_archive<Archive>(*this);
  return archive_->archive;
}

void Reader::close_archive() noexcept { close_and_keep(std::exchange(archive_, nullptr)); }

Reader& Reader::behind(const void* archive) { return OpenArchive<Reader>::owner_of(archive); }

}  // namespace isopool::detail
