// How a value becomes bytes. Standard types and plain aggregates are written directly, and the rest by their
// serialize().
//
// A value is loaded in two steps: it is constructed, then filled in where it will stay, since Boost
// tracks objects by address. Only a type without a default constructor has data for the first step.
// Filling replaces what is there, which may be an aggregate's default member value.
#pragma once

#include <algorithm>
#include <array>
#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <boost/serialization/library_version_type.hpp>
#include <boost/serialization/version.hpp>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>

#include "isopool/detail/codec/actor_self.hpp"
#include "isopool/detail/codec/flat_bytes.hpp"
#include "isopool/detail/codec/has_serialize.hpp"
#include "isopool/detail/codec/inherited_serialize.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/detail/codec/pointer_targets.hpp"
#include "isopool/detail/codec/traits.hpp"
#include "isopool/detail/types/off_stack.hpp"
#include "isopool/detail/types/type_kinds.hpp"
#include "isopool/file_descriptor.hpp"
#include "isopool/shared_array.hpp"

namespace isopool::detail {

template <class T>
inline constexpr bool is_template_instance = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_template_instance<Template<Arguments...>> = true;

[[noreturn]] void throw_serializer_destroyed();

/// Boost keeps its code for each type in static objects, which exit() destroys.
template <class Serializer>
void check_alive() {
  if (boost::serialization::singleton<Serializer>::is_destroyed()) throw_serializer_destroyed();
}

/// Any type that no specialization claims goes through a Boost archive.
template <class T>
struct Codec {
  static constexpr Traits traits = [] {
    if constexpr (std::is_pointer_v<T> || std::is_member_pointer_v<T>) {
      return Traits{.has_pointer = true};
    } else if constexpr (is_view<T>) {
      return Traits{.has_view = true};
    } else if constexpr (!HasSerialize<T> || LosesOwnMembers<T>) {
      return Traits{.lacks_serialize = true};
    } else {
      // A free serialize() for a template, such as shared_ptr, is declared whatever the argument.
      return Traits{.may_run_user_code = true,
                    .uses_archive = true,
                    .may_not_compile = (is_template_instance<T> && !HasMemberSerialize<T>) ||
                                       !(std::is_default_constructible_v<T> || std::is_abstract_v<T>),
                    .hazard = Hazard::archive};
    }
  }();

  static void save(Writer& writer, const T& value) {
    check_alive<BoostSaver<T>>();
    writer.archive() << value;
  }
  static void load(Reader& reader, T& value) {
    check_alive<BoostLoader<T>>();
    reader.archive() >> value;
  }

  static void save_construction(Writer& writer, const T& value) {
    boost::serialization::save_construct_data_adl(writer.archive(), std::addressof(value),
                                                  boost::serialization::version<T>::value);
  }
  static void construct(Reader& reader, std::add_pointer_t<T> place) {
    check_alive<BoostLoader<T>>();
    boost::serialization::load_construct_data_adl(reader.archive(), place,
                                                  boost::serialization::version<T>::value);
  }
};

/// Whether the first step of loading has data. A default constructor may exist and still not do: it gives an
/// aggregate's member its default value, which filling cannot replace if that member has such data itself.
template <class T>
concept NeedsConstruction =
    !std::is_default_constructible_v<T> || (HasCodec<T> && Codec<T>::part_needs_construction);

/// Filling one that exists gives it all that was saved, and may leave some members as they were.
template <class T>
concept KeepsOwnMembers = traits_of<T>.uses_archive && !NeedsConstruction<T>;

/// Its bytes are its value, so that a row of them is copied at once.
template <class T>
concept Flat = !std::is_volatile_v<T> && (Bits<T> || Codec<T>::is_flat);

/// Alone in a value, it is saved as its bytes and nothing else.
template <class T>
concept Verbatim = HasCodec<T> && Flat<T> && !std::is_empty_v<T> && std::is_trivially_copyable_v<T> &&
                   std::is_trivially_move_constructible_v<T> && !NeedsConstruction<T> &&
                   !requires { requires std::tuple_size<T>::value == 0; };

template <class T>
void save_construction(Writer& writer, const T& value) {
  if constexpr (NeedsConstruction<T>) Codec<T>::save_construction(writer, value);
}

/// The first step of loading, in uninitialized memory.
template <class T>
void construct([[maybe_unused]] Reader& reader, T* place) {
  if constexpr (NeedsConstruction<T> || std::is_array_v<T>) {
    Codec<T>::construct(reader, place);
  } else if constexpr (std::is_empty_v<T>) {
    ::new (static_cast<void*>(place)) T;  // its one byte may belong to a neighbour, and is not to be zeroed
  } else {
    ::new (static_cast<void*>(place)) T();
  }
}

/// A value that has been constructed, and is still to be filled in.
template <class T>
class Blank {
 public:
  explicit Blank(Reader& reader) { detail::construct(reader, std::addressof(memory_->value)); }
  Blank(const Blank&) = delete;
  Blank& operator=(const Blank&) = delete;
  ~Blank() { std::destroy_at(std::addressof(**this)); }

  [[nodiscard]] T& operator*() & noexcept { return (*memory_).value; }
  [[nodiscard]] const T& operator*() const& noexcept { return (*memory_).value; }
  [[nodiscard]] T&& operator*() && noexcept { return std::move(**this); }

 private:
  OffStack<Uninitialized<T>> memory_;
};

/// Written without Boost, though a pointer that Boost writes may point at it.
template <class T>
concept DirectTarget = MayBePointerTarget<T> && !own_traits<T>.uses_archive;

/// Saves what `fill` loads.
template <class T>
void save_contents(Writer& writer, const T& value) {
  if constexpr (traits_of<T>.uses_archive) writer.expect_pointers();
  if constexpr (DirectTarget<T>) {
    if (writer.expects_pointers() && save_as_target(writer, pointer_target<T>, std::addressof(value))) return;
  }
  Codec<T>::save(writer, value);
}

/// Fills in a value that `construct` made.
template <class T>
void fill(Reader& reader, const T& made) {
  T& value = const_cast<T&>(made);  // NOLINT(*-const-cast): not yet handed to anyone
  if constexpr (traits_of<T>.uses_archive) reader.expect_pointers();
  if constexpr (DirectTarget<T>) {
    if (reader.expects_pointers() && load_as_target(reader, pointer_target<T>, std::addressof(value))) return;
  }
  Codec<T>::load(reader, value);
}

template <class T>
void save(Writer& writer, const T& value) {
  detail::save_construction(writer, value);
  detail::save_contents(writer, value);
}

/// For a type that is known to be small, and that no pointer points into.
template <class T>
T load(Reader& reader) {
  Blank<T> value(reader);
  detail::fill(reader, *value);
  return std::move(*value);
}

template <class T>
struct BytesCodec {
  // The one byte of an empty member may belong to its neighbour.
  static constexpr std::size_t size = std::is_empty_v<T> ? 0 : sizeof(T);

  static void save([[maybe_unused]] Writer& writer, [[maybe_unused]] const T& value) {
    if constexpr (size != 0) detail::write_flat<T>(writer, std::addressof(value));
  }
  static void load([[maybe_unused]] Reader& reader, [[maybe_unused]] T& value) {
    if constexpr (size != 0) detail::read_flat<T>(reader, std::addressof(value));
  }
  static void save_construction(Writer& /*writer*/, const T& /*value*/) {}
  static void construct(Reader& /*reader*/, T* place) { std::memset(static_cast<void*>(place), 0, size); }
};

template <Bits T>
struct Codec<T> : BytesCodec<T> {
  static constexpr Traits traits{.hazard = detail::hazard_of_bytes<T>()};
};

/// An array of either kind.
template <class Array, class T>
struct ArrayCodec {
  using Element = std::remove_const_t<T>;
  using Parts = TypeList<Element>;
  static constexpr Traits traits{};
  static constexpr bool is_flat = Flat<Element>;
  static constexpr bool part_needs_construction = NeedsConstruction<Element>;

  static void save(Writer& writer, const Array& array) {
    if constexpr (is_flat) {
      detail::write_flat<Element>(writer, std::data(array), std::size(array));
    } else {
      for (const T& element : array) detail::save_contents<Element>(writer, element);
    }
  }
  static void load(Reader& reader, Array& array) {
    if constexpr (is_flat) {
      // NOLINTNEXTLINE(*-const-cast): not yet handed to anyone
      detail::read_flat<Element>(reader, const_cast<Element*>(std::data(array)), std::size(array));
    } else {
      for (const T& element : array) detail::fill<Element>(reader, element);
    }
  }
  static void save_construction(Writer& writer, const Array& array) {
    for (const T& element : array) detail::save_construction<Element>(writer, element);
  }
  static void construct(Reader& reader, Array* place) {
    auto* const elements = const_cast<Element*>(std::data(*place));  // NOLINT(*-const-cast): as above
    std::size_t made = 0;
    try {
      for (; made != std::size(*place); ++made) detail::construct(reader, elements + made);
    } catch (...) {
      std::destroy_n(elements, made);
      throw;
    }
  }
};

template <class T, std::size_t N>
struct Codec<T[N]> : ArrayCodec<T[N], T> {};

template <class T, std::size_t N>
struct Codec<std::array<T, N>> : ArrayCodec<std::array<T, N>, T> {};

template <class T>
struct Codec<SharedArray<T>> {
  using Element = std::remove_const_t<T>;
  static constexpr Traits traits{.has_writable_array = !std::is_const_v<T>,
                                 .may_run_user_code = true,
                                 .hazard = detail::hazard_of_bytes<Element>()};

  static void save(Writer& writer, const SharedArray<T>& array) { array.save(writer); }
  static void load(Reader& reader, SharedArray<T>& array) {
    if constexpr (traits.hazard == Hazard::none) {
      if constexpr (detail::needs_check<Element>()) return array.load(reader, &check_elements<Element>);
    }
    array.load(reader);
  }
};

template <>
struct Codec<FileDescriptor> {
  static constexpr Traits traits{.may_run_user_code = true, .hazard = Hazard::handle};

  static void save(Writer& writer, const FileDescriptor& file) { file.save(writer); }
  static void load(Reader& reader, FileDescriptor& file) { file.load(reader); }
};

template <class T>
struct Codec<ActorSelf<T>> : BytesCodec<ActorSelf<T>> {
  static constexpr Traits traits{};
  static constexpr bool is_flat = true;
};

}  // namespace isopool::detail
