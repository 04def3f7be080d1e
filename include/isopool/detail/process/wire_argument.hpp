// How one argument of a call travels to another process.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "isopool/broadcast.hpp"
#include "isopool/detail/codec/argument_reader.hpp"
#include "isopool/detail/codec/save_argument.hpp"
#include "isopool/detail/future/copyable.hpp"
#include "isopool/detail/schedule/borrower.hpp"

namespace isopool::detail {

template <class T>
inline constexpr Copier copier_of{[](const void* value, void* optional) {
  static_cast<std::optional<T>*>(optional)->emplace(*static_cast<const T*>(value));
}};

template <class Arg>
concept InputArgument = is_instance_of<std::remove_cvref_t<Arg>, BorrowedInput>;

/// It may be in the call's list of shared values, and is then left out of the arguments.
template <class Param, class Arg>
concept SharedArgument = InputArgument<Arg> || (BroadcastArgument<Arg> && !TravelsInline<Kept<Param>>);

/// All of a call's arguments pass through `convert` before any is saved, since what a conversion throws is
/// the caller's to catch.
template <class Param, class Arg>
struct WireArgument {
  using Plain = std::remove_cvref_t<Param>;
  using Given = typename StandsFor<Arg>::Argument;

  static constexpr bool is_shared = SharedArgument<Param, Arg>;
  /// Whether `copy_to` can take the place of `save`, and the bytes that it then writes.
  static constexpr bool is_verbatim =
      is_shared || (Verbatim<Plain> && !Large<Plain> && std::is_nothrow_convertible_v<Given, const Plain&>);
  static constexpr std::size_t verbatim_size = is_shared ? 0 : sizeof(Plain);

  static consteval bool would_slice() {
    using Whole = std::remove_cvref_t<std::unwrap_ref_decay_t<Given>>;
    return std::is_polymorphic_v<Plain> &&
           (std::is_abstract_v<Plain> || (std::is_base_of_v<Plain, Whole> && !std::is_same_v<Plain, Whole>));
  }

  static consteval bool can_receive() {
    if constexpr (BroadcastArgument<Arg> && !only_reads<Param>) {
      return Copyable<Kept<Param>> && !std::is_reference_v<Param>;
    } else {
      return true;
    }
  }

  static decltype(auto) convert(Arg&& argument) {
    if constexpr (is_shared) {
      return std::as_const(argument);
    } else if constexpr (BroadcastArgument<Arg>) {
      return detail::convert<Plain>(*argument);
    } else if constexpr (std::is_polymorphic_v<Plain> && WrappedReferenceTo<Arg, Plain>) {
      return std::cref<Plain>(argument.get());  // checked as it is saved, to fail one item
    } else {
      return detail::convert<Plain>(std::forward<Arg>(argument));
    }
  }

  static void copy_to([[maybe_unused]] std::byte*& place, [[maybe_unused]] Audience audience,
                      [[maybe_unused]] const auto& converted) {
    if constexpr (!is_shared) {
      if (detail::has_padding<Plain>() && audience != Audience::trusted) {
        detail::copy_with_zero_padding<Plain>(place, std::addressof(converted), 1);
      } else {
        std::memcpy(place, std::addressof(converted), sizeof(Plain));
      }
      place += sizeof(Plain);
    }
  }

  static void save([[maybe_unused]] Writer& writer, [[maybe_unused]] const auto& converted) {
    if constexpr (InputArgument<Arg>) {
      if (converted.shared != nullptr) return;
      const std::size_t before = writer.size();
      detail::save_argument(writer, detail::convert<Plain>(*converted.value));
      converted.borrower->note_size(writer.size() - before);
    } else if constexpr (!is_shared) {
      detail::save_argument(writer, converted);
    }
  }

  /// Adds it to the call's list of shared values, if it belongs there.
  static void list([[maybe_unused]] Writer& writer, [[maybe_unused]] Position position,
                   [[maybe_unused]] const std::remove_reference_t<Arg>& argument) {
    [[maybe_unused]] const auto add = [&]<class T>(SharedValue& shared, const T* value,
                                                   const Copier* copier) {
      shared.list(writer, position, typeid(FormFor<Param, T>), &save_argument_as<Plain, T>, value, copier);
    };
    if constexpr (InputArgument<Arg>) {
      // With no copier, a task that may change the value loads its own.
      if (argument.shared != nullptr) add(*argument.shared, argument.value, nullptr);
    } else if constexpr (is_shared) {
      const Copier* copier = nullptr;
      if constexpr (!only_reads<Param>) copier = &copier_of<Kept<Param>>;
      add(BroadcastAccess::shared(argument), std::addressof(*argument), copier);
    }
  }

  /// Saving an rvalue leaves it as it was, and a descriptor that was moved in would stay open in the caller.
  static void consume([[maybe_unused]] std::remove_reference_t<Arg>& argument) {
    using Value = std::remove_reference_t<Arg>;
    if constexpr (!std::is_lvalue_reference_v<Arg> && !std::is_const_v<Value> &&
                  std::is_nothrow_move_constructible_v<Value> && !std::is_trivially_copyable_v<Value>) {
      [[maybe_unused]] const OffStack<Value> taken([&] { return Value(std::move(argument)); });
    }
  }
};

}  // namespace isopool::detail
