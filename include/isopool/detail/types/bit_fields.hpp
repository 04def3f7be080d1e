// Where an aggregate's members lie, and which of its bits belong to bit-fields, which have no address.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "isopool/detail/types/aggregate_members.hpp"
#include "isopool/detail/types/data_size.hpp"
#include "isopool/detail/types/off_stack.hpp"

namespace isopool::detail {

template <class T>
inline constexpr bool has_bit_fields = LayoutOf<T>::has_bit_fields;

/// `data_size` may fall short of a final class's last bit-field.
template <class T>
inline constexpr std::size_t end_of_data = std::is_final_v<T> ? sizeof(T) : data_size<T>;

/// Calls `action(std::type_identity<Member>(), offset)` for each member but the bit-fields, and for those
/// `skip()`.
template <class T, class Action, class Skip>
void for_each_offset([[maybe_unused]] Action action, [[maybe_unused]] Skip skip) {
  // No object is read, so any aligned address will do, as for offsetof.
  constexpr std::uintptr_t origin = alignof(T) << 16;
  [[maybe_unused]] const auto addresses = detail::member_addresses(*reinterpret_cast<const T*>(origin));
  [&]<class... Members>(TypeList<Members...>) {
    [[maybe_unused]] std::size_t index = 0;
    [[maybe_unused]] const auto visit = [&](auto type, const void* address) {
      address == nullptr ? skip() : action(type, reinterpret_cast<std::uintptr_t>(address) - origin);
    };
    (visit(std::type_identity<std::remove_const_t<Members>>(), addresses[index++]), ...);
  }(MemberTypes<T>());
}

/// Calls `action(offset, size)` for each run of bytes that holds bit-fields: all that lies between their
/// neighbours.
template <class T, class Action>
void for_each_bit_field_run(Action action) {
  std::size_t begin = 0;
  bool is_in_run = false;
  detail::for_each_offset<T>(
      [&]<class Member>(std::type_identity<Member>, std::size_t offset) {
        if constexpr (data_size<Member> != 0) {  // an empty member may lie anywhere
          if (std::exchange(is_in_run, false)) action(begin, offset - begin);
          begin = offset + data_size<Member>;
        }
      },
      [&] { is_in_run = true; });
  if (is_in_run) action(begin, end_of_data<T> - begin);
}

struct NoteBitFields {
  void operator()(const volatile void* /*member*/) noexcept { *next++ = false; }
  void operator()(bool is_set) noexcept { *next++ = is_set; }

  bool* next;
};

template <class T>
using BytesOf = std::array<std::byte, sizeof(T)>;

/// Sets one bit at a time in an object of zeroes, and sees whether a bit-field changes.
template <class T, class... Members>
[[nodiscard]] std::unique_ptr<BytesOf<T>> find_bit_field_mask(TypeList<Members...> /*members*/) {
  auto mask = std::make_unique<BytesOf<T>>();
  OffStack<Uninitialized<T>> memory;
  auto* const bytes = reinterpret_cast<std::byte*>(memory.get());
  std::memset(bytes, 0, sizeof(T));
  const std::array is_bool{BoolLike<std::remove_cv_t<Members>>...};
  std::array<bool, sizeof...(Members)> was_set{};
  detail::for_each_bit_field_run<T>([&](std::size_t offset, std::size_t size) {
    for (std::size_t bit = 8 * offset; bit != 8 * (offset + size); ++bit) {
      bytes[bit / 8] = std::byte{1} << bit % 8;
      std::array<bool, sizeof...(Members)> is_set{};
      MembersOf<T>::template visit<true>(memory->value, NoteBitFields{is_set.data()});
      for (std::size_t member = 0; member != is_set.size(); ++member) {
        // However wide it is declared, a bool has only its first bit.
        if (!is_set[member] || (is_bool[member] && was_set[member])) continue;
        was_set[member] = true;
        (*mask)[bit / 8] |= bytes[bit / 8];
      }
      bytes[bit / 8] = {};
    }
  });
  return mask;
}

/// Clears the bits that belong to no bit-field, in a copy of one run of a T.
template <class T>
void clear_unused_bits(std::byte* run, std::size_t offset, std::size_t size) {
  static std::atomic<const BytesOf<T>*> known = nullptr;  // has no guard, which a fork could leave held
  const BytesOf<T>* mask = known.load();
  if (mask == nullptr) {
    auto found = detail::find_bit_field_mask<T>(MemberTypes<T>());
    if (known.compare_exchange_strong(mask, found.get())) mask = found.release();
  }
  for (std::size_t i = 0; i != size; ++i) run[i] &= (*mask)[offset + i];
}

}  // namespace isopool::detail
