#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/payload.hpp"

namespace boost::serialization {
class access;
}

namespace isopool {

namespace detail {

std::shared_ptr<Extent> allocate_array(std::size_t count, std::size_t element_size);
void* map_array(Extent& extent, bool writable);

template <class T>
struct Codec;

}  // namespace detail

/// A SharedArray is a contiguous range in shared memory. Passing it to or from a worker sends only a handle.
///
/// Copies share the elements, which are freed with the last copy in any process. As with `std::span`, the
/// element type says whether they can be written: in a worker, a `SharedArray<const T>` is read-only memory.
template <class T>
class SharedArray {
  static_assert(std::is_trivially_copyable_v<T>,
                "isopool: a SharedArray's elements must be trivially copyable, since processes share their "
                "bytes; pass a std::vector instead");

 public:
  using element_type = T;
  using value_type = std::remove_cv_t<T>;
  using size_type = std::size_t;
  using iterator = T*;

  /// Makes an empty array.
  SharedArray() noexcept = default;

  /// Makes an array of `count` elements, filled with zeros. Its pages take up memory only once they are
  /// touched. Throws std::system_error if there is no room.
  explicit SharedArray(std::size_t count) : size_(count) {
    if (count != 0) attach(detail::allocate_array(count, sizeof(T)));
  }

  SharedArray(const SharedArray&) noexcept = default;
  SharedArray(SharedArray&& other) noexcept
      : extent_(std::move(other.extent_)),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}

  /// Converts a `SharedArray<T>` to a `SharedArray<const T>` of the same elements.
  template <class Writable>
    requires(std::is_same_v<const Writable, T> && !std::is_const_v<Writable>)
  SharedArray(const SharedArray<Writable>& other) noexcept  // NOLINT(*-explicit-*)
      : extent_(other.extent_), data_(other.data_), size_(other.size_) {}

  SharedArray& operator=(SharedArray other) noexcept {
    extent_ = std::move(other.extent_);
    data_ = other.data_;
    size_ = other.size_;
    return *this;
  }

  ~SharedArray() = default;

  /// These work like the members of `std::span`, and check no bounds.
  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() const noexcept { return data_ + size_; }
  [[nodiscard]] T& front() const noexcept { return data_[0]; }
  [[nodiscard]] T& back() const noexcept { return data_[size_ - 1]; }
  T& operator[](std::size_t index) const noexcept { return data_[index]; }
  /// Returns an element, or throws std::out_of_range if the index is past the end.
  T& at(std::size_t index) const {
    if (index >= size_) throw std::out_of_range("isopool: SharedArray::at() is past the end");
    return data_[index];
  }

 private:
  template <class>
  friend class SharedArray;
  friend struct detail::Codec<SharedArray>;
  friend class boost::serialization::access;

  void attach(std::shared_ptr<detail::Extent> extent) {
    data_ = static_cast<T*>(detail::map_array(*extent, !std::is_const_v<T>));
    extent_ = std::move(extent);
  }

  void save(detail::Writer& writer) const {
    writer.write(size_);
    if (size_ != 0) writer.write_array(extent_, !std::is_const_v<T>);
  }

  void load(detail::Reader& reader, detail::CheckElements check = nullptr) {
    *this = {};
    const auto count = reader.read<std::size_t>();
    if (count != 0) attach(reader.read_elements(count, sizeof(T), check));
    size_ = count;
  }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    if constexpr (Archive::is_saving::value) {
      save(detail::Writer::behind(&archive));
    } else {
      load(detail::Reader::behind(&archive));
    }
  }

  std::shared_ptr<detail::Extent> extent_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace isopool
