// A plain aggregate crosses member by member.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/codec.hpp"
#include "isopool/detail/types/aggregate_members.hpp"
#include "isopool/detail/types/bit_fields.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool::detail {

/// An aggregate whose author has not said how it crosses.
template <class T>
concept BareAggregate = std::is_class_v<T> && HasCodec<T> && !Standard<T> && std::is_aggregate_v<T> &&
                        !Bits<T> && !HasSerialize<T>;

template <class T>
concept PlainAggregate = BareAggregate<T> && member_count<T>.obstacle == Obstacle::none;

/// Saving and loading it are sure to compile. For code that sends a type if it can, though nobody asked for
/// that.
template <class T>
concept SurelyCrosses = traits_of<T>.can_cross() && !(BareAggregate<T> && traits_of<T>.may_not_compile);

template <class T>
constexpr bool make_and_destroy() {
  const T* const value = ::new T();  // clang cannot evaluate a local string of libstdc++ 12
  ::delete value;
  return true;
}

/// Making and destroying one runs no code of the user's that could wait or make a system call.
template <class T>
concept Inert = (std::is_trivially_destructible_v<T> &&
                 (std::is_trivially_default_constructible_v<T> || !std::is_default_constructible_v<T>)) ||
                (std::is_default_constructible_v<T> && !Large<T> &&
                 requires { typename std::bool_constant<make_and_destroy<T>()>; });

/// Whether an aggregate that holds those types is inert, and does not hold itself. Its destructor is not
/// looked at if that could not compile.
template <class T, class... Held>
consteval bool is_inert_and_shallow(TypeList<Held...> /*held*/) {
  if constexpr ((HasCodec<Held> && ...) && !OneOf<T, Held...>) {
    return Inert<T>;
  } else {
    return false;
  }
}

template <class T, class... Members>
consteval bool may_run_user_code(TypeList<Members...> /*members*/) {
  if constexpr (std::is_trivially_destructible_v<T>) {
    return !Inert<T>;
  } else {
    return !detail::is_inert_and_shallow<T>(TypesWithin<Members...>());
  }
}

/// Where a member lies. A packed one may be misaligned, and is then used only through its bytes or a copy.
template <class Member>
class MemberPlace {
 public:
  MemberPlace(const void* address, bool is_aligned) noexcept
      // NOLINTNEXTLINE(*-const-cast): only a value that is being loaded is written, and nobody has that yet
      : address_(const_cast<void*>(address)), is_aligned_(is_aligned) {}

  void save(Writer& writer) const {
    if constexpr (Flat<Member> && may_be_copied) {
      if (!is_aligned_) return detail::write_flat<Member>(writer, address_);
    }
    detail::save_contents(writer, to_save(writer));
  }
  void load(Reader& reader) const {
    if constexpr (Flat<Member> && may_be_copied) {
      if (!is_aligned_) return detail::read_flat<Member>(reader, address_);
    } else if constexpr (may_be_copied) {
      if (!is_aligned_) return change_copy([&](Member* copy) { detail::fill(reader, *copy); });
    }
    detail::fill(reader, *get());
  }
  void save_construction(Writer& writer) const {
    if constexpr (NeedsConstruction<Member>) detail::save_construction(writer, to_save(writer));
  }
  void construct(Reader& reader) const {
    if constexpr (may_be_copied) {
      if (!is_aligned_) return change_copy([&](Member* copy) { detail::construct(reader, copy); });
    }
    detail::construct(reader, get());
  }
  void destroy() const noexcept {
    if constexpr (!std::is_trivially_destructible_v<Member>) std::destroy_at(get());
  }

 private:
  static constexpr bool may_be_copied = alignof(Member) > 1 && std::is_trivially_copyable_v<Member>;

  [[nodiscard]] Member* get() const noexcept { return static_cast<Member*>(address_); }

  /// Boost takes two objects at one address for the same, so a copy lasts until the whole value is saved.
  [[nodiscard]] const Member& to_save([[maybe_unused]] Writer& writer) const {
    if constexpr (may_be_copied) {
      if (!is_aligned_) {
        return *static_cast<const Member*>(writer.copy_for_value(address_, sizeof(Member), alignof(Member)));
      }
    }
    return *get();
  }

  template <class Change>
  void change_copy(Change change) const {
    OffStack<Uninitialized<Member>> memory;
    Member* const copy = std::addressof(memory->value);
    std::memcpy(static_cast<void*>(copy), address_, sizeof(Member));
    change(copy);
    std::memcpy(address_, static_cast<const void*>(copy), sizeof(Member));
  }

  void* address_;
  bool is_aligned_;
};

template <class T, class Members>
struct MemberwiseCodec;

template <class T, class... Members>
struct MemberwiseCodec<T, TypeList<Members...>> {
  static constexpr bool part_needs_construction = (NeedsConstruction<std::remove_const_t<Members>> || ...);

  // Only one that owns memory can hold itself.
  static constexpr bool may_recurse = !std::is_trivially_destructible_v<T>;

  // A bit-field has no address, and a const one cannot be assigned. So bit-fields travel as runs of bytes.
  static void save(Writer& writer, const T& value) {
    if constexpr (may_recurse) writer.stack.check();
    if constexpr (has_bit_fields<T>) {
      detail::for_each_bit_field_run<T>([&](std::size_t offset, std::size_t size) {
        writer.reserve(size);
        std::byte* const run = writer.extend(size);
        std::memcpy(run, reinterpret_cast<const std::byte*>(std::addressof(value)) + offset, size);
        if (writer.clears_padding()) detail::clear_unused_bits<T>(run, offset, size);
      });
    }
    for_each_member(value, [&](auto member) { member.save(writer); });
  }
  static void load(Reader& reader, T& value) {
    if constexpr (may_recurse) {
      reader.stack.check();
      if (reader.is_sandboxed()) reader.budget->descend();
    }
    if constexpr (has_bit_fields<T>) {
      detail::for_each_bit_field_run<T>([&](std::size_t offset, std::size_t size) {
        std::byte* const run = reinterpret_cast<std::byte*>(std::addressof(value)) + offset;
        reader.read(run, size);
        if (reader.is_sandboxed()) detail::clear_unused_bits<T>(run, offset, size);
      });
    }
    for_each_member(value, [&](auto member) { member.load(reader); });
    if constexpr (may_recurse) {
      if (reader.is_sandboxed()) reader.budget->ascend();
    }
  }
  static void save_construction(Writer& writer, const T& value) {
    for_each_member(value, [&](auto member) { member.save_construction(writer); });
  }
  /// An aggregate needs no constructor, so its members are made where they lie. An initializer list would
  /// have to name every element of every array.
  static void construct(Reader& reader, T* place) {
    std::memset(static_cast<void*>(place), 0, end_of_data<T>);
    std::size_t made = 0;
    try {
      for_each_member(*place, [&](auto member) { member.construct(reader), ++made; });
    } catch (...) {
      for_each_member(*place, [&](auto member) {
        if (made != 0) member.destroy(), --made;
      });
      throw;
    }
  }

 private:
  static std::size_t offset_in(const T& value, const void* member) noexcept {
    return static_cast<std::size_t>(static_cast<const std::byte*>(member) -
                                    reinterpret_cast<const std::byte*>(std::addressof(value)));
  }

  /// Leaves out bit-fields.
  template <class Action>
  static void for_each_member(const T& value, [[maybe_unused]] Action action) {
    [[maybe_unused]] const auto addresses = detail::member_addresses(value);
    [[maybe_unused]] std::size_t index = 0;
    (visit<std::remove_const_t<Members>>(value, addresses[index++], action), ...);
  }
  template <class Member, class Action>
  static void visit(const T& value, const void* address, Action& action) {
    if (address == nullptr) return;
    const bool is_aligned = alignof(T) >= alignof(Member) && offset_in(value, address) % alignof(Member) == 0;
    action(MemberPlace<Member>(address, is_aligned));
  }
};

template <class T, class... Members>
consteval bool has_flat_members(TypeList<Members...> /*members*/) {
  return std::is_trivially_copyable_v<T> && (Flat<std::remove_const_t<Members>> && ...);
}

template <class T>
concept FlatAggregate = detail::has_flat_members<T>(MemberTypes<T>());

template <PlainAggregate T>
struct Codec<T> : std::conditional_t<FlatAggregate<T>, BytesCodec<T>, MemberwiseCodec<T, MemberTypes<T>>> {
  using Parts = MemberTypes<T>;
  static constexpr bool is_flat = FlatAggregate<T>;
  static constexpr Traits traits{.may_run_user_code = detail::may_run_user_code<T>(Parts()),
                                 .may_not_compile = !std::is_move_constructible_v<T>};
};

}  // namespace isopool::detail
