// How each argument of `run` reaches its task, and comes back. Each class has:
//
//   Sent, send()            the parameter of the task that is really submitted, and the argument for that
//   Given, get()            what the user's task gets for it
//   Written, written()      what a worker sends back, if anything
//   write_back()            the way from there to the caller's object
#pragma once

#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "isopool/detail/codec/array_copy.hpp"
#include "isopool/detail/codec/write_back.hpp"
#include "isopool/detail/dependent_call.hpp"
#include "isopool/detail/map/loop.hpp"
#include "isopool/detail/map/loop_parameters.hpp"

namespace isopool::detail {

/// It goes as it would to `submit`.
template <class Param>
struct ReadArgument {
  using Sent = Param;
  using Given = Passed<Param>;
  using Written = TypeList<>;

  template <class Arg>
  static Arg&& send(Arg&& argument) noexcept {
    return std::forward<Arg>(argument);
  }
  template <class Arrived>
  static Arrived&& get(Arrived&& arrived) noexcept {
    return std::forward<Arrived>(arrived);
  }
  static std::tuple<> written(const auto& /*arrived*/) noexcept { return {}; }
  static void list_written(const auto& /*argument*/, WrittenMemory& /*memory*/) noexcept {}
};

template <class Param>
struct WritableArgument {
  using Plain = std::remove_cvref_t<Param>;
  using Given = std::conditional_t<is_writable_reference<Param>, Plain&, Plain>;
  static constexpr bool is_span = is_writable_span<Plain>;

  /// Returns the caller's object, or a span of the caller's elements.
  template <class Arg>
  static decltype(auto) place_of(Arg& argument) {
    if constexpr (is_span) {
      return Plain(argument);
    } else if constexpr (WrappedReferenceTo<Arg, Plain>) {
      return argument.get();
    } else {
      return argument;
    }
  }

  static void list_written(auto& argument, WrittenMemory& memory) {
    if constexpr (is_span) {
      memory.add(std::as_bytes(place_of(argument)));
    } else {
      const Plain& object = place_of(argument);
      const Bytes own(reinterpret_cast<const std::byte*>(std::addressof(object)),
                      std::is_empty_v<Plain> ? 0 : data_size<Plain>);
      memory.add(own);
      // Writing a container back frees its elements, which another argument must therefore not refer to.
      if constexpr (std::ranges::contiguous_range<const Plain> && std::ranges::sized_range<const Plain>) {
        const Bytes elements = std::as_bytes(std::span(std::ranges::data(object), std::ranges::size(object)));
        if (std::less()(elements.data(), own.data()) ||
            !std::less()(elements.data(), own.data() + own.size()))
          memory.add(elements);
      }
    }
  }
};

/// A thread changes it where it lies.
template <class Param>
struct InPlaceArgument : WritableArgument<Param> {
  using Base = WritableArgument<Param>;
  using Sent = std::conditional_t<Base::is_span, typename Base::Plain, typename Base::Plain*>;
  using Written = TypeList<>;

  static Sent send(auto&& argument) {
    if constexpr (Base::is_span) {
      return Base::place_of(argument);
    } else {
      return std::addressof(Base::place_of(argument));
    }
  }
  static decltype(auto) get(Sent arrived) noexcept {
    if constexpr (Base::is_span) {
      return arrived;
    } else {
      return *arrived;
    }
  }
  static std::tuple<> written(Sent /*arrived*/) noexcept { return {}; }
};

/// It goes to a worker, and comes back if the task returns.
template <class Param>
struct CopiedBackArgument : WritableArgument<Param> {
  using Base = WritableArgument<Param>;
  using Copy = WrittenCopy<Param>;
  using Sent = typename Copy::Sent;
  using Written = TypeList<typename Copy::Returned>;

  static decltype(auto) send(auto&& argument) {
    if constexpr (Base::is_span) {
      return Sent(Base::place_of(argument));
    } else {
      return detail::unwrap_whole(Base::place_of(argument));
    }
  }
  static decltype(auto) get(Passed<Sent> arrived) noexcept { return Copy::get(std::move(arrived)); }
  static auto written(std::remove_reference_t<Passed<Sent>>& arrived) {
    return std::tuple<decltype(Copy::written(std::move(arrived)))>(Copy::written(std::move(arrived)));
  }
  static void write_back(auto& argument, typename Copy::Returned& value) {
    if constexpr (Base::is_span) {
      Copy::write_back(std::span<typename Copy::Element>(Base::place_of(argument)), value);
    } else {
      Copy::write_back(std::span(std::addressof(Base::place_of(argument)), 1), value);
    }
  }
};

/// A SharedArray for a sandbox. The worker gets a copy, whose changed elements come back if the task returns.
template <class Param>
struct CopiedArrayArgument {
  using Array = std::remove_cvref_t<Param>;
  using Sent = ArrayCopy<typename Array::element_type>;
  using Given = std::conditional_t<is_writable_reference<Param>, Array&, Passed<Param>>;
  using Written = TypeList<Sent>;

  static Sent send(const Array& array) noexcept { return {array}; }
  /// A task that takes the handle over gets another.
  static std::conditional_t<std::is_lvalue_reference_v<Param>, Array&, Array> get(Sent&& arrived) {
    arrived.note_start();
    return arrived.array;
  }
  static std::tuple<Sent&&> written(Sent& arrived) {
    arrived.note_end();
    return std::tuple<Sent&&>(std::move(arrived));
  }
  static void list_written(const Array& array, WrittenMemory& memory) {
    memory.add(std::as_bytes(std::span(array.data(), array.size())));
  }
  static void write_back(auto& array, const Sent& value) {
    if (value.array.size() == array.size()) {
      value.copy_changes_to(array.data());
    } else if constexpr (is_writable_reference<Param>) {
      array = value.array;
    } else {
      throw SerializationError("a SharedArray has come back with another size");
    }
  }
};

template <bool Encodes, class Param>
struct RunArgumentFor {
  using type = ReadArgument<Param>;
};
template <bool Encodes, Writable Param>
struct RunArgumentFor<Encodes, Param> {
  using type = std::conditional_t<Encodes, CopiedBackArgument<Param>, InPlaceArgument<Param>>;
};
template <bool Encodes, class Param>
using RunArgument = typename RunArgumentFor<Encodes, Param>::type;

/// Whether a writable parameter would refer to the caller's own object.
template <class Param, class Arg, class Plain = std::remove_cvref_t<Param>,
          class Referred = std::unwrap_ref_decay_t<Arg>>
concept BindsToCallers =
    !std::is_array_v<Plain> &&
    (is_writable_span<Plain>
         ? std::is_convertible_v<Arg, Plain>
         : (is_writable_reference<Arg> && std::is_convertible_v<std::remove_reference_t<Arg>*, Plain*>) ||
               (is_writable_reference<Referred> &&
                std::is_convertible_v<std::remove_reference_t<Referred>*, Plain*>));

/// The parameters of a generic task. It may write to a span, and to a non-const lvalue that it takes by
/// reference.
template <class F, class... Args>
struct RunParameters {
  template <class Arg, class Plain = std::remove_cvref_t<Arg>>
  static constexpr bool seems_writable =
      is_writable_reference<Arg> && !std::is_function_v<Plain> && !is_broadcast<Plain> &&
      !is_instance_of<Plain, std::reference_wrapper>;
  template <class Arg, class Parameter = typename StandsFor<Arg>::Parameter>
  using ReadOnly = std::conditional_t<is_const_reference<Arg> && !is_writable_span<Parameter>,
                                      const Parameter&, Parameter>;
  template <class Arg>
  using Offered = std::conditional_t<seems_writable<Arg>, Arg, Passed<ReadOnly<Arg>>>;

  template <std::size_t Position, class Arg>
  static consteval bool writes() {
    if constexpr (seems_writable<Arg>) {
      return binds_for_writing<F, Position, Offered<Args>...>();
    } else {
      return false;
    }
  }
  template <std::size_t... I>
  static auto list(std::index_sequence<I...>)
      -> TypeList<std::conditional_t<writes<I, Args>(), Args, ReadOnly<Args>>...>;

  using type = decltype(list(std::index_sequence_for<Args...>()));
};

template <class F, class... Args>
  requires(Signature<F>::Parameters::size == sizeof...(Args))
struct RunParameters<F, Args...> : ParametersFor<F, Args...> {};

}  // namespace isopool::detail
