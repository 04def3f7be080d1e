#pragma once

#include <memory>

#include "isopool/detail/codec/payload.hpp"

namespace boost::serialization {
class access;
}

namespace isopool {

namespace detail {
template <class T>
struct Codec;
}

/// A FileDescriptor owns an open file, pipe or socket, and can be an argument or a result of a task. Copies
/// share the descriptor, and the last one closes it. Another process gets the same open file, with its offset
/// and flags, under a number of its own.
class FileDescriptor {
 public:
  /// Makes an empty FileDescriptor.
  FileDescriptor() noexcept = default;
  /// Takes ownership of the number. -1 makes an empty FileDescriptor, and any other number that is not open
  /// throws std::system_error.
  explicit FileDescriptor(int number);
  /// Returns the owner of a duplicate, and leaves the number to the caller. Throws std::system_error on
  /// failure.
  [[nodiscard]] static FileDescriptor duplicate(int number);

  /// Returns the number, or -1 if this is empty.
  [[nodiscard]] int get() const noexcept;
  /// Returns true unless this is empty.
  explicit operator bool() const noexcept { return extent_ != nullptr; }

 private:
  friend struct detail::Codec<FileDescriptor>;
  friend class boost::serialization::access;

  void save(detail::Writer& writer) const;
  void load(detail::Reader& reader);

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    if constexpr (Archive::is_saving::value) {
      save(detail::Writer::behind(&archive));
    } else {
      load(detail::Reader::behind(&archive));
    }
  }

  std::shared_ptr<detail::Extent> extent_;
};

}  // namespace isopool
