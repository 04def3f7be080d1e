#include "isopool/detail/codec/budget.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "heap/heap.hpp"
#include "isopool/detail/codec/payload.hpp"
#include "isopool/errors.hpp"
#include "isopool/shared_array.hpp"

namespace isopool::detail {

struct Budget::Copies {
  // Bytes that have passed as one type are not to be shared with an array of another.
  using Key = std::tuple<const Extent*, std::size_t, std::uintptr_t>;
  std::map<Key, std::shared_ptr<Extent>> made;
};

Budget::Budget(std::size_t limit) noexcept : limit_(limit), left_(limit) {}

Budget::~Budget() = default;

void Budget::throw_spent() const {
  throw SerializationError("the value would take more than the sandbox's result_limit of " +
                           std::to_string(limit_) + " bytes; send less at a time, or raise that limit");
}

void Budget::throw_too_deep() {
  throw SerializationError("a value from a sandbox may be nested at most " + std::to_string(deepest) +
                           " structs deep; keep long chains in a container");
}

const std::shared_ptr<Extent>& Budget::copy_array(Extent& source, std::size_t count, std::size_t element_size,
                                                  CheckElements check) {
  if (source.use != Use::array) throw SerializationError("something else was deserialized as a SharedArray");
  if (!copies_) copies_ = std::make_unique<Copies>();
  const std::size_t size = count * element_size;
  std::shared_ptr<Extent>& known = copies_->made[{&source, size, reinterpret_cast<std::uintptr_t>(check)}];
  if (known) return known;

  charge(1, std::max(size, least_array_cost));
  std::shared_ptr<Extent> copy = allocate_array(count, element_size);
  std::byte* const elements = copy->map(true);
  copy_bytes(elements, source.map(false), size);
  if (check != nullptr) check(elements, count);
  return known = std::move(copy);
}

}  // namespace isopool::detail
