#include "codec/code_id.hpp"

#include <algorithm>
#include <atomic>
#include <memory>

#include <dlfcn.h>

#include "codec/registry.hpp"
#include "isopool/detail/codec/carried_task.hpp"
#include "isopool/errors.hpp"
#include "os/fresh_run.hpp"
#include "os/modules.hpp"

namespace isopool::detail {
namespace {

constinit Registry<std::uint64_t, TaskIdentity> identities_by_serial;
constinit std::atomic<std::uint64_t> tasks_identified = 0;

std::uint64_t fingerprint_in_id(const os::Module& module) {
  return module.name.empty() ? 0 : os::fingerprint(module);
}

/// A library that one process loaded by a relative name, another loads by its path.
bool is_named(const os::Module& module, const std::string& name) noexcept {
  return module.name == name || ((!name.starts_with('/') || !module.name.starts_with('/')) &&
                                 module.file_name() == os::file_name(name));
}

/// One that a task's library brought in as another build. It stays loaded, so no library is trusted after it.
std::string& changed_library() {
  static auto& name = *new std::string;
  return name;
}

auto& load_wrapper() {
  static auto& wrapper = *new std::function([](const std::function<void()>& open) { open(); });
  return wrapper;
}

void load_library(const CodeId& code, const TaskIdentity::Library& library) {
  if (os::fingerprint_of_file(library.path) != code.fingerprint) {
    throw UnregisteredTask("the task's library, " + library.path +
                           ", has changed on disk since the program loaded it, or cannot be read; load it "
                           "again, or restart the program");
  }
  const std::size_t loaded_before = os::loaded_modules().modules.size();
  const os::InitializingAgain again;
  if (::dlopen(library.path.c_str(), RTLD_NOW) == nullptr) {
    throw UnregisteredTask(std::string("a worker cannot load the task's library (") + ::dlerror() +
                           "); link it against all that it needs");
  }
  const std::vector<os::Module> loaded = os::loaded_modules().modules;
  const std::span added = std::span(loaded).subspan(std::min(loaded_before, loaded.size()));
  if (const os::Module* const other = os::find_other_build(added, library.builds))
    changed_library() = other->name;
}

}  // namespace

void CodeId::save(Writer& writer) const {
  detail::save(writer, module);
  writer.write(fingerprint);
  writer.write(offset);
}

CodeId CodeId::load(Reader& reader) {
  return {detail::load<std::string>(reader), reader.read<std::uint64_t>(), reader.read<std::uint64_t>()};
}

std::optional<CodeId> identify(const void* address) {
  const os::Module& executable = os::executable_module();
  const os::ModuleList loaded =
      executable.contains(address) ? os::ModuleList{{executable}} : os::loaded_modules();
  const os::Module* const module = loaded.find(address);
  if (module == nullptr) return std::nullopt;
  return CodeId{module->name, fingerprint_in_id(*module),
                reinterpret_cast<std::uintptr_t>(address) - module->begin};
}

const void* locate(const CodeId& id) {
  const os::ModuleList loaded =
      id.module.empty() ? os::ModuleList{{os::executable_module()}} : os::loaded_modules();
  for (const os::Module& module : loaded.modules) {
    if (is_named(module, id.module) && id.offset < module.end - module.begin &&
        fingerprint_in_id(module) == id.fingerprint) {
      return reinterpret_cast<const void*>(module.begin + id.offset);
    }
  }
  return nullptr;
}

const TaskIdentity& TaskIdentity::of(const TaskEntry& entry) {
  const TaskIdentity* known = entry.identity.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  const auto* const made =
      new TaskIdentity{identify(&entry).value(), ++tasks_identified, os::loaded_modules().unloads};
  identities_by_serial.add(made->serial, *made);
  return entry.identity.compare_exchange_strong(known, made) ? *made : *known;
}

void TaskIdentity::note_library() const {
  if (library.load(std::memory_order_acquire) != nullptr) return;
  const os::ModuleList loaded = os::loaded_modules();
  const auto module = std::ranges::find(loaded.modules, code.module, &os::Module::name);
  if (module == loaded.modules.end()) return;
  auto made = std::make_unique<const Library>(Library{os::path_of(*module), os::builds_of(loaded)});
  if (const Library* none = nullptr; library.compare_exchange_strong(none, made.get())) {
    [[maybe_unused]] const Library* kept = made.release();
  }
}

void TaskIdentity::save(Writer& writer) const {
  code.save(writer);
  const Library* const noted = library.load(std::memory_order_acquire);
  writer.write(noted != nullptr);
  if (noted == nullptr) return;
  detail::save(writer, noted->path);
  detail::save(writer, noted->builds);
}

const TaskEntry& load_task(Reader& reader) {
  const CodeId code = CodeId::load(reader);
  if (reader.read<bool>()) {
    const TaskIdentity::Library library{detail::load<std::string>(reader),
                                        detail::load<std::vector<os::Build>>(reader)};
    if (locate(code) == nullptr) load_wrapper()([&] { load_library(code, library); });
  }
  if (!changed_library().empty()) {
    throw UnregisteredTask(changed_library() +
                           " has changed on disk since the program loaded it; restart the program");
  }
  if (const void* const entry = locate(code)) return *static_cast<const TaskEntry*>(entry);
  throw UnregisteredTask("the task is in " + code.module +
                         ", of which the workers have another build; make a new pool, and a new ForkServer "
                         "if it has one, after loading a library again");
}

void wrap_library_loads(std::function<void(const std::function<void()>& open)> wrapper) {
  load_wrapper() = std::move(wrapper);
}

void save_registered(Writer& writer, const TaskEntry& task) {
  const TaskIdentity& identity = TaskIdentity::of(task);
  if (!identity.code.module.empty()) identity.note_library();
  identity.save(writer);
}

const TaskEntry& load_registered(Reader& reader) { return load_task(reader); }

const TaskIdentity* TaskIdentity::find(std::uint64_t serial) noexcept {
  return identities_by_serial.find([&](std::uint64_t key, const TaskIdentity&) { return key == serial; });
}

}  // namespace isopool::detail
