#include "codec/archive.hpp"

#include "isopool/detail/codec/boost_statics.hpp"
#include "isopool/detail/codec/signature.hpp"
#include "isopool/errors.hpp"
#include "os/symbols.hpp"

namespace isopool::detail {
namespace {

// Before any thread can be inside the static's guard.
[[gnu::constructor(101)]] void make_blank_stream_buffer() { static_cast<void>(blank_stream_buffer()); }

}  // namespace

const std::streambuf& blank_stream_buffer() noexcept {
  struct Blank final : std::streambuf {};
  // Never destroyed, since pools may be static objects themselves.
  static const auto& blank = *new Blank;  // NOLINT(*-unhandled-exception-at-new)
  return blank;
}

void throw_foreign_archive() {
  throw SerializationError(
      "a SharedArray or FileDescriptor is serialized only on its way to or from a worker; to store it, "
      "copy it to a std::vector");
}

void refuse_inherited_serialize(const void* archive, const std::type_info& type) {
  if (OpenArchive<Writer>::find(archive) == nullptr) return;
  throw SerializationError(
      os::demangle(type.name()) +
      " inherits its serialize() and adds members or bases, which would be lost; give it a "
      "serialize() that names boost::serialization::base_object<Base>(*this) and those members");
}

void throw_sliced(const std::type_info& object, const std::type_info& parameter) {
  throw SerializationError(
      "std::ref or std::cref refers to a " + os::demangle(object.name()) + ", of which only the " +
      os::demangle(parameter.name()) +
      " would reach the worker; pass a std::unique_ptr to the base, and export the derived "
      "class with BOOST_CLASS_EXPORT");
}

bool mark_initialized() noexcept {
  static volatile bool opaque = true;  // not even link-time optimization may fold it
  return opaque;
}

void throw_serializer_destroyed() {
  throw SerializationError(
      "the program is exiting, and Boost.Serialization's static objects are already destroyed; call "
      "shutdown() on the pool before main returns");
}

}  // namespace isopool::detail
