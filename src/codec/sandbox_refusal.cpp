#include "isopool/detail/codec/sandbox_refusal.hpp"

#include <stdexcept>
#include <string>

#include "os/symbols.hpp"

namespace isopool::detail {
namespace {

const char* explain_hazard(Hazard hazard) noexcept {
  switch (hazard) {
    case Hazard::loose_enum:
      return "since an enum needs a fixed underlying type for any bytes to be a value; use an enum class, or "
             "declare it as in enum Color : int";
    case Hazard::opaque_bytes:
      return "since its bytes cannot be checked; use numbers, enums, arrays and plain structs of those, "
             "without BOOST_IS_BITWISE_SERIALIZABLE";
    case Hazard::handle:
      return "since it may name nothing in the program; open the file or make the function in the program, "
             "and pass it as an argument";
    default:
      return "since its serialize() would parse the worker's bytes in the program; return standard types and "
             "plain structs that have no serialize(), and build the object from those";
  }
}

}  // namespace

void refuse_in_sandbox(SandboxRefusal refusal) {
  const std::string type = os::demangle(refusal.type->name());
  if (refusal.hazard == Hazard::writable_array) {
    throw std::invalid_argument(
        "isopool: a sandboxed worker cannot be given " + type +
        ", since it cannot write to the program's memory; pass a SharedArray<const T> and return the result, "
        "or give an array of plain values directly to run or for_each, which copy the elements back");
  }
  throw std::invalid_argument("isopool: a sandboxed worker cannot send " + type + " to the program, " +
                              explain_hazard(refusal.hazard));
}

}  // namespace isopool::detail
