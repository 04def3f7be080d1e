// Encoded values on their way between processes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "isopool/detail/codec/budget.hpp"
#include "isopool/detail/codec/stack_guard.hpp"
#include "isopool/detail/compiler_checks.hpp"

namespace boost::archive {
class binary_iarchive;
class binary_oarchive;
}  // namespace boost::archive

namespace isopool::detail {

class DescriptorSender;
class Extent;

using Bytes = std::span<const std::byte>;

/// The bytes that one `memcpy` should take of a copy of that size. Between 2 KiB and the size of the L2 cache
/// glibc uses `rep movsb`, which on AMD Zen is many times slower at most alignments.
[[nodiscard]] constexpr std::size_t copy_step(std::size_t size) noexcept {
  return size <= std::size_t{1} << 20 ? 2048 : size;
}
void copy_in_steps(std::byte* to, const void* from, std::size_t size) noexcept;

inline void copy_bytes(std::byte* to, const void* from, std::size_t size) noexcept {
  if (__builtin_constant_p(size) != 0 && size != 0 && size <= copy_step(0)) {
    std::memcpy(to, from, size);
  } else {
    copy_in_steps(to, from, size);
  }
}

/// Encoded values of one size, evenly spaced.
struct ValueRow {
  [[nodiscard]] Bytes operator[](std::size_t index) const noexcept {
    return {first.data() + index * stride, first.size()};
  }

  Bytes first;
  std::size_t stride = 0;
  std::uint32_t count = 1;
};

/// Up to this size a payload is copied through the queues. A larger one is written once, into shared
/// memory of its own: malloc would give a private copy of it back to the kernel after every task.
inline constexpr std::size_t inline_limit = std::size_t{64} << 10;
/// Arrays are listed in the queues, which must have room for the longest list.
inline constexpr std::size_t attachment_limit = 16384;

/// A SharedArray or FileDescriptor that travels with a payload, which names it by its place in the list.
struct Attachment {
  std::shared_ptr<Extent> extent;
  bool writable = false;
  /// The offsets at which the payload names it, in order. A sandboxed worker gets only what its items name.
  std::vector<std::uint64_t> mentions{};
};

class Payload {
 public:
  /// So many bytes need no allocation.
  static constexpr std::size_t small_size = 32;
  using Small = std::array<std::byte, small_size>;

  Payload() = default;
  Payload(Bytes bytes, std::vector<Attachment> attachments);
  Payload(std::shared_ptr<Extent> extent, std::size_t size, std::vector<Attachment> attachments);

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Maps the extent, if there is one.
  [[nodiscard]] Bytes bytes() const;
  /// Where the bytes are, if they are not in private memory.
  [[nodiscard]] Extent* extent() const noexcept { return shared_ ? shared_->extent.get() : nullptr; }
  [[nodiscard]] std::shared_ptr<Extent> share_extent() const noexcept;
  [[nodiscard]] std::span<const Attachment> attachments() const noexcept;
  [[nodiscard]] bool holds_shared_memory() const noexcept { return shared_ != nullptr; }
  [[nodiscard]] bool has_bytes_of(const Payload& other) const;

  /// Null unless all of the payload lies in that array.
  [[nodiscard]] const Small* small() const noexcept { return heap_ || shared_ ? nullptr : &small_; }
  /// Gives an empty payload that many bytes, at most `small_size`, for the caller to fill in.
  [[nodiscard]] std::byte* make_small(std::size_t size) noexcept {
    size_ = size;
    return small_.data();
  }

  void clear() noexcept {
    size_ = 0;
    heap_.reset();
    shared_.reset();
  }

 private:
  friend class Writer;

  struct Shared {
    Shared(std::shared_ptr<Extent> outside, std::vector<Attachment> listed) noexcept;
    ~Shared();  // inline, it would be compiled into every kind of job

    std::shared_ptr<Extent> extent;
    std::vector<Attachment> attachments;
  };

  std::size_t size_ = 0;
  Small small_{};
  std::unique_ptr<std::byte[]> heap_;
  std::unique_ptr<Shared> shared_;
};

/// Who is to read what a Writer writes.
enum class Audience : std::uint8_t { unknown, trusted, sandbox };

/// Appends bytes to a buffer that starts in the writer, moves to the heap, and past `inline_limit` to
/// shared memory.
class Writer {
 public:
  Writer() noexcept;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  void write(const void* data, std::size_t size) {
    reserve(size);
    copy_bytes(extend(size), data, size);
  }
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void write(const T& value) {
    write(std::addressof(value), sizeof value);
  }
  void reserve(std::size_t size) {
    if (size > room()) grow(size);
  }
  [[nodiscard]] std::size_t room() const noexcept { return capacity_ - size_; }
  /// Appends bytes for the caller to fill in. There must be room.
  [[nodiscard]] std::byte* extend(std::size_t size) noexcept {
    return buffer_ + std::exchange(size_, size_ + size);
  }
  /// Replaces a value that was written when `size()` was `offset`.
  void overwrite(std::size_t offset, std::size_t value) noexcept {
    std::memcpy(buffer_ + offset, &value, sizeof value);
  }
  void write_array(const std::shared_ptr<Extent>& extent, bool writable);

  /// A Boost archive that appends to this writer. It lasts until `end_value()`: in one that lived longer,
  /// a tracked object at an old address would silently be dropped.
  boost::archive::binary_oarchive& archive();
  void end_value() noexcept {
    expects_pointers_ = false;
    stack.reset();
    if (archive_ != nullptr) close_archive();
  }
  /// Some part of this value uses the archive, and so may point at any other. Lasts until `end_value()`.
  void expect_pointers() noexcept { expects_pointers_ = true; }
  [[nodiscard]] bool expects_pointers() const noexcept { return expects_pointers_; }
  /// An aligned copy of some bytes, which lasts until `end_value()`.
  [[nodiscard]] const void* copy_for_value(const void* data, std::size_t size, std::size_t alignment);
  /// The writer behind an archive. Throws SerializationError if the archive is not isopool's.
  static Writer& behind(const void* archive);

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] Bytes bytes() const noexcept { return {buffer_, size_}; }
  [[nodiscard]] bool holds_shared_memory() const noexcept { return extent_ || attachment_count() != 0; }
  [[nodiscard]] std::size_t attachment_count() const noexcept { return attachments_.size(); }
  [[nodiscard]] std::vector<Attachment>& attachments() noexcept { return attachments_; }
  /// Whether a FileDescriptor is among the attachments from that one on.
  [[nodiscard]] bool holds_descriptor(std::size_t first) const noexcept;

  /// Forgets what was written after an earlier `size()` and `attachment_count()`.
  void roll_back(std::size_t size, std::size_t attachment_count) noexcept;
  /// Empties a writer whose value has ended, and that holds no shared memory.
  void rewind() noexcept { size_ = 0; }
  /// Empties the writer, and lets go of all shared memory.
  void clear() noexcept {
    size_ = 0;
    expects_pointers_ = false;
    stack.reset();
    if (archive_ != nullptr || holds_shared_memory()) reset();
  }
  /// Moves what was written into a payload, and leaves the writer empty.
  [[nodiscard]] Payload finish();
  /// The same into an empty one, which takes over the writer's buffer if that is about full.
  void finish_into(Payload& payload);

  /// Whether the bytes may reach a sandbox, which is to see nothing of the memory that padding once was.
  [[nodiscard]] bool clears_padding() const noexcept {
    return audience != Audience::trusted && descriptor_sender == nullptr;
  }

  StackGuard stack;
  DescriptorSender* descriptor_sender = nullptr;  // set for what goes from a worker to its parent
  Audience audience = Audience::unknown;

 private:
  struct Archive;

  void grow(std::size_t more);
  void reset() noexcept;
  void close_archive() noexcept;

  std::array<std::byte, 256> small_;
  std::byte* buffer_;
  std::size_t size_ = 0;
  std::size_t capacity_;
  std::unique_ptr<std::byte[]> heap_;
  std::shared_ptr<Extent> extent_;
  std::vector<Attachment> attachments_;
  Archive* archive_ = nullptr;  // owned until `end_value()`
  bool expects_pointers_ = false;
};

[[noreturn]] void throw_bad_bool();

/// Reads what a Writer wrote, and throws SerializationError rather than run past the end.
class Reader {
 public:
  explicit Reader(Bytes bytes, std::span<const Attachment> attachments = {}) noexcept
      : rest_(bytes), attachments_(attachments) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { end_value(); }

  [[nodiscard]] Bytes take(std::size_t count, std::size_t element_size = 1) {
    if (count > rest_.size() / element_size) throw_truncated();
    const Bytes taken = rest_.first(count * element_size);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  [[gnu::always_inline]] void read(void* data, std::size_t size) {
    if (size != 0) std::memcpy(data, take(size).data(), size);
  }
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] T read() {
    if constexpr (std::is_same_v<T, bool>) {
      const auto byte = read<unsigned char>();
      if (byte > 1) throw_bad_bool();
      return byte != 0;
    } else {
      T value;
      read(&value, sizeof value);
      return value;
    }
  }
  /// An attachment of that many bytes at least. A sandboxed worker may name none in this way.
  [[nodiscard]] const std::shared_ptr<Extent>& read_array(std::size_t size = 0);
  /// The same for a SharedArray. Of a sandboxed worker's it gives a copy, which has passed `check`.
  [[nodiscard]] const std::shared_ptr<Extent>& read_elements(std::size_t count, std::size_t element_size,
                                                             CheckElements check);

  /// Whether the bytes are a sandboxed worker's, and so may be any.
  [[nodiscard]] bool is_sandboxed() const noexcept { return budget != nullptr; }
  /// Comes before allocating, or looping over, so many things of that size.
  void charge(std::size_t count, std::size_t each) const {
    if (budget != nullptr) budget->charge(count, each);
  }

  boost::archive::binary_iarchive& archive();
  void end_value() noexcept {
    expects_pointers_ = false;
    stack.reset();
    if (archive_ != nullptr) close_archive();
  }
  void expect_pointers() noexcept { expects_pointers_ = true; }
  [[nodiscard]] bool expects_pointers() const noexcept { return expects_pointers_; }
  static Reader& behind(const void* archive);

  [[nodiscard]] Bytes rest() const noexcept { return rest_; }
  /// Goes on from there, which may be an earlier place in the same bytes.
  void skip_to(const std::byte* next) noexcept { rest_ = {next, std::to_address(rest_.end())}; }
  [[nodiscard]] std::span<const Attachment> attachments() const noexcept { return attachments_; }

  StackGuard stack;
  Budget* budget = nullptr;  // set for what comes from a sandboxed worker
  /// The value that it fills is the caller's own, whose parts are to keep what their serialize() leaves out.
  bool writes_back = false;

 private:
  struct Archive;

  [[noreturn]] static void throw_truncated();
  [[nodiscard]] const std::shared_ptr<Extent>& read_attachment(std::size_t count, std::size_t element_size);
  void close_archive() noexcept;

  Bytes rest_;
  std::span<const Attachment> attachments_;
  Archive* archive_ = nullptr;  // owned; raw so that a reader of plain values costs no call to destroy
  bool expects_pointers_ = false;
};

/// Asks for large pages under fresh heap memory that is about to be filled. Faults cost more than the copy.
void prepare_to_fill(void* memory, std::size_t size) noexcept;

/// May run user code. An exception that cannot be loaded becomes a SerializationError.
[[nodiscard]] std::exception_ptr load_exception(Reader& reader) noexcept;

/// Call while handling an exception: gives it as a SerializationError that says what was being done.
[[nodiscard]] std::exception_ptr serialization_failure(const char* doing) noexcept;

}  // namespace isopool::detail
