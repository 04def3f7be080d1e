// Values that many calls share: broadcasts, and the task object of a map.
//
// Each is saved once, into a read-only array of its own. A call lists the ones that it uses before its task
// object, and leaves them out of its arguments. A worker keeps what it has loaded until the array is freed.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <typeinfo>
#include <vector>

#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

/// The index of a parameter, or one of these.
using Position = std::uint32_t;
inline constexpr Position task_position = 0xFFFF'FFFE;
inline constexpr Position end_of_list = 0xFFFF'FFFF;

/// Copies a value into an empty `std::optional` of its type. It is made where a copy is asked for: a type
/// that only claims to be copyable must not stop a task from compiling.
struct Copier {
  void (*copy)(const void* value, void* optional);
};

/// The sender's side of one value. Any thread may use it.
class SharedValue {
 public:
  using Save = void (*)(Writer& writer, const void* value);

  SharedValue() noexcept = default;
  SharedValue(const SharedValue&) = delete;
  SharedValue& operator=(const SharedValue&) = delete;
  ~SharedValue();

  /// Adds it to a call's list. Calls `save` only the first time that it is wanted as this `type`.
  void list(Writer& writer, Position position, const std::type_info& type, Save save, const void* value,
            const Copier* copier);
  /// Saves it now, so that `list` does not look at the value.
  void save_early(const std::type_info& type, Save save, const void* value);

 private:
  struct Forms;
  [[nodiscard]] Forms& forms();

  std::atomic<Forms*> forms_ = nullptr;
};

/// A worker's loaded values.
class ValueCache {
 public:
  using Load = std::shared_ptr<const void> (*)(Reader& reader);
  struct Slot {
    std::uint64_t id = 0;  // tells apart values whose arrays had the same place
    std::shared_ptr<const void> loaded;
    std::size_t bytes = 0;  // that loading it took, if the worker has a memory limit
  };

  [[nodiscard]] virtual Slot& slot_for(const Extent& array, std::uint64_t id) = 0;
  virtual void fill(Slot& slot, Load load, Reader& reader) = 0;

 protected:
  ~ValueCache() = default;
};

/// Takes over a loaded value. `make_shared` would compile a control block for each type of parameter.
[[nodiscard]] std::shared_ptr<const void> share_loaded(const void* value, void (*destroy)(const void*));

/// One entry of a call's list, in the worker.
struct ListedValue {
  ListedValue() noexcept = default;
  // Inline, these would be compiled into every task.
  ListedValue(ListedValue&&) noexcept;
  ~ListedValue();

  /// Calls `load` unless this worker has the value.
  [[nodiscard]] const void* get(ValueCache::Load load) const;

  /// Maps the array, which in a sandbox copies it.
  [[nodiscard]] Reader open() const;

  Position position = 0;
  Extent* array = nullptr;
  std::size_t size = 0;
  std::vector<Attachment> arrays;
  const Copier* copier = nullptr;  // also null if the worker lacks its library
  ValueCache* cache = nullptr;
  ValueCache::Slot* slot = nullptr;
};

class ValueList {
 public:
  ValueList() noexcept = default;
  ValueList(Reader& reader, ValueCache& cache);

  /// Null if that one is not shared.
  [[nodiscard]] const ListedValue* find(Position position) const noexcept;

 private:
  std::vector<ListedValue> values_;
};

}  // namespace isopool::detail
