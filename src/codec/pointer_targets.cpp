#include "isopool/detail/codec/pointer_targets.hpp"

#include "isopool/errors.hpp"

namespace isopool::detail {
namespace {

/// Decides, and tells the reader. Boost also constructs the elements of its collections, which need no
/// tracking.
bool leaves_to_boost(Writer& writer, const PointerTarget& target) {
  const bool is_pointed_at =
      target.saver != nullptr && target.loader != nullptr && target.saver().serialized_as_pointer();
  writer.write(is_pointed_at);
  return is_pointed_at;
}

bool was_left_to_boost(Reader& reader, const PointerTarget& target) {
  if (!reader.read<bool>()) return false;
  if (target.loader == nullptr) {
    throw SerializationError(
        "the sender serializes pointers to a type that this process does not; load the same libraries in "
        "both, before the pool is made");
  }
  return true;
}

}  // namespace

bool save_as_target(Writer& writer, const PointerTarget& target, const void* object) {
  if (!leaves_to_boost(writer, target)) return false;
  writer.archive().save_object(object, target.saver());
  return true;
}

bool load_as_target(Reader& reader, const PointerTarget& target, void* object) {
  if (!was_left_to_boost(reader, target)) return false;
  reader.archive().load_object(object, target.loader());
  return true;
}

bool save_as_pointer(Writer& writer, const PointerTarget& target, const void* object) {
  if (!leaves_to_boost(writer, target)) return false;
  writer.archive().register_basic_serializer(target.saver());
  writer.archive().save_pointer(object, target.saver().get_bpos());
  return true;
}

bool load_as_pointer(Reader& reader, const PointerTarget& target, void*& object) {
  if (!was_left_to_boost(reader, target)) return false;
  const auto* const loader = target.loader().get_bpis_ptr();
  if (loader == nullptr) {
    throw SerializationError(
        "this worker was forked before Boost.Serialization had set up a pointer's type; make the pool after "
        "main has started, for example as a function's static");
  }
  reader.archive().register_basic_serializer(target.loader());
  reader.archive().load_pointer(object, loader, nullptr);  // only a polymorphic type is looked up by name
  return true;
}

}  // namespace isopool::detail
