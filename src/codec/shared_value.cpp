#include "isopool/detail/codec/shared_value.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>

#include "codec/code_id.hpp"
#include "heap/heap.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"

namespace isopool::detail {
namespace {

constinit std::atomic<std::uint64_t> values_saved = 0;

}  // namespace

/// A value, saved as the type of one parameter.
struct SavedForm {
  SavedForm(const std::type_info& saved_as, const Payload& payload)
      : type(&saved_as),
        size(payload.size()),
        array(Heap::current()->allocate(std::max<std::size_t>(size, 1), Use::array)),
        inner_arrays(payload.attachments().begin(), payload.attachments().end()) {
    array->is_for_calls_only = true;
    std::ranges::copy(payload.bytes(), array->map(true));
    array->park();
  }

  /// Compared by address, since two files may have private types of one name. A type that has a type_info in
  /// each of two libraries is only saved twice.
  const std::type_info* type;
  std::uint64_t id = ++values_saved;
  std::size_t size;
  std::shared_ptr<Extent> array;
  std::vector<Attachment> inner_arrays;
};

struct SharedValue::Forms {
  const SavedForm& find_or_save(const std::type_info& type, Save save, const void* value) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(saved, &type, &SavedForm::type);
    if (found != saved.end()) return *found;
    Writer writer;
    save(writer, value);
    return saved.emplace_back(type, writer.finish());
  }

  const std::uint32_t epoch = os::process_epoch();
  std::mutex mutex;
  std::list<SavedForm> saved;  // guarded by mutex; the elements never change
};

SharedValue::~SharedValue() {
  if (const Forms* const own = forms_; own != nullptr && own->epoch == os::process_epoch()) delete own;
}

SharedValue::Forms& SharedValue::forms() {
  // A forked child abandons its parent's: their lock may be held, and their arrays are not its own.
  Forms* known = forms_;
  if (known != nullptr && known->epoch == os::process_epoch()) return *known;
  auto made = std::make_unique<Forms>();
  return forms_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

void SharedValue::list(Writer& writer, Position position, const std::type_info& type, Save save,
                       const void* value, const Copier* copier) {
  const SavedForm& form = forms().find_or_save(type, save, value);
  writer.write(position);
  writer.write(form.id);
  writer.write(form.size);
  writer.write_array(form.array, false);
  writer.write(form.inner_arrays.size());
  for (const Attachment& array : form.inner_arrays) writer.write_array(array.extent, array.writable);
  const std::optional<CodeId> code = copier != nullptr ? identify(copier) : std::nullopt;
  writer.write(code.has_value());
  if (code) code->save(writer);
}

void SharedValue::save_early(const std::type_info& type, Save save, const void* value) {
  forms().find_or_save(type, save, value);
}

std::shared_ptr<const void> share_loaded(const void* value, void (*destroy)(const void*)) {
  return {value, destroy};
}

const ListedValue* ValueList::find(Position position) const noexcept {
  const auto found = std::ranges::find(values_, position, &ListedValue::position);
  return found != values_.end() ? &*found : nullptr;
}

ValueList::ValueList(Reader& reader, ValueCache& cache) {
  for (auto position = reader.read<Position>(); position != end_of_list; position = reader.read<Position>()) {
    ListedValue& value = values_.emplace_back();
    value.position = position;
    const auto id = reader.read<std::uint64_t>();
    value.size = reader.read<std::size_t>();
    value.array = reader.read_array(value.size).get();
    value.arrays.resize(reader.read<std::size_t>());
    for (Attachment& inner : value.arrays) inner.extent = reader.read_array();
    if (reader.read<bool>()) value.copier = static_cast<const Copier*>(locate(CodeId::load(reader)));
    value.cache = &cache;
    value.slot = &cache.slot_for(*value.array, id);
  }
}

ListedValue::ListedValue(ListedValue&&) noexcept = default;

ListedValue::~ListedValue() = default;

Reader ListedValue::open() const { return Reader({array->map(false), size}, arrays); }

const void* ListedValue::get(ValueCache::Load load) const {
  if (!slot->loaded) {
    Reader reader = open();
    cache->fill(*slot, load, reader);
  }
  return slot->loaded.get();
}

}  // namespace isopool::detail
