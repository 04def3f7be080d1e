#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "codec/archive.hpp"
#include "heap/heap.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/errors.hpp"
#include "os/glibc.hpp"

namespace isopool::detail {

// NOLINTNEXTLINE(*-member-init*): filling `small_` would cost more than most uses of it
Writer::Writer() noexcept : capacity_(sizeof small_) { buffer_ = small_.data(); }

Writer::~Writer() { end_value(); }

void Writer::grow(std::size_t more) {
  const std::size_t needed = size_ + more;
  // The slack saves a second move when small values follow a huge one.
  const std::size_t capacity = std::max(needed + needed / 8, 2 * capacity_);
  if (needed <= inline_limit) {
    const std::size_t private_capacity = std::min(capacity, inline_limit);
    auto heap = std::make_unique_for_overwrite<std::byte[]>(private_capacity);
    copy_bytes(heap.get(), buffer_, size_);
    heap_ = std::move(heap);
    buffer_ = heap_.get();
    capacity_ = private_capacity;
  } else {
    std::shared_ptr<Extent> extent = Heap::current()->allocate(capacity, Use::scratch);
    std::byte* const buffer = extent->map(true);
    if (extent->is_mapped_afresh)
      ::madvise(buffer, needed, MADV_POPULATE_WRITE);  // in place of a fault a page
    copy_bytes(buffer, buffer_, size_);
    buffer_ = buffer;
    capacity_ = extent->region.size;
    extent_ = std::move(extent);
    heap_.reset();
  }
}

void Writer::write_array(const std::shared_ptr<Extent>& extent, bool writable) {
  if (writable && audience == Audience::sandbox) {
    throw SerializationError(
        "a sandboxed worker cannot write to the program's memory; send a SharedArray<const T>");
  }
  // Every item of a map often names the same array. Looking further back would make long lists quadratic.
  constexpr std::size_t searched = 16;
  std::size_t index = 0;
  const auto is_same = [&](const Attachment& other) {
    return other.extent == extent && other.writable == writable;
  };
  while (index < attachments_.size() && !is_same(attachments_[index])) {
    index = index + 1 < searched ? index + 1 : attachments_.size();
  }
  if (index == attachments_.size()) {
    if (index == attachment_limit) {
      throw SerializationError("a task or result can contain at most " + std::to_string(attachment_limit) +
                               " SharedArrays, FileDescriptors and HostFunctions; use fewer and larger ones");
    }
    if (extent->use == Use::array && extent->file != Heap::current()->file) {
      throw SerializationError(
          "this SharedArray was made before a fork(), by the parent process or by a static initializer under "
          "StartMethod::spawn; copy it first");
    }
    attachments_.push_back({extent, writable});
  }
  attachments_[index].mentions.push_back(size_);
  write(static_cast<std::uint32_t>(index));
}

bool Writer::holds_descriptor(std::size_t first) const noexcept {
  return std::ranges::any_of(std::span(attachments_).subspan(first), [](const Attachment& attached) {
    return attached.extent->use == Use::descriptor;
  });
}

void Writer::roll_back(std::size_t size, std::size_t attachment_count) noexcept {
  end_value();
  size_ = size;
  attachments_.resize(attachment_count);
  for (Attachment& attached : attachments_) {
    while (!attached.mentions.empty() && attached.mentions.back() >= size) attached.mentions.pop_back();
  }
}

void Writer::reset() noexcept {
  end_value();
  size_ = 0;
  attachments_.clear();
  if (!extent_) return;
  extent_.reset();
  buffer_ = small_.data();
  capacity_ = small_.size();
}

Payload Writer::finish() {
  end_value();
  if (extent_) extent_->park();
  Payload payload =
      extent_ ? Payload(extent_, size_, std::move(attachments_)) : Payload(bytes(), std::move(attachments_));
  clear();
  return payload;
}

void Writer::finish_into(Payload& payload) {
  if (holds_shared_memory() ||
      (size_ > payload.small_.size() && (!heap_ || size_ < capacity_ - capacity_ / 4))) {
    payload = finish();
    return;
  }
  if (size_ <= payload.small_.size()) {
    // The last word is copied whole, and may reach a sandbox.
    std::memset(buffer_ + size_, 0, sizeof(std::size_t));
    for (std::size_t done = 0; done < size_; done += sizeof(std::size_t))
      std::memcpy(&payload.small_[done], buffer_ + done, sizeof(std::size_t));
  } else {
    payload.heap_ = std::move(heap_);
    buffer_ = small_.data();
    capacity_ = small_.size();
  }
  payload.size_ = size_;
  clear();
}

boost::archive::binary_oarchive& Writer::archive() {
  if (archive_ == nullptr) archive_ = open_archive<Archive>(*this);
  return archive_->archive;
}

const void* Writer::copy_for_value(const void* data, std::size_t size, std::size_t alignment) {
  archive();
  return std::memcpy(archive_->copies.allocate(size, alignment), data, size);
}

void Writer::close_archive() noexcept {
  archive_->copies.release();
  close_and_keep(std::exchange(archive_, nullptr));
}

Writer& Writer::behind(const void* archive) { return OpenArchive<Writer>::owner_of(archive); }

}  // namespace isopool::detail
