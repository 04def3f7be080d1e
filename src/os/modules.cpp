#include "os/modules.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

#include "os/elf_file.hpp"
#include "os/fork.hpp"

namespace isopool::os {
namespace {

std::span<const ElfW(Phdr)> segments_of(const dl_phdr_info& module) noexcept {
  return {module.dlpi_phdr, module.dlpi_phnum};
}

std::uint64_t hash_memory(std::uintptr_t address, std::size_t size) noexcept {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(address), size});
}

std::uint64_t build_id_in(std::uintptr_t notes, const ElfW(Phdr) & segment) noexcept {
  const std::size_t alignment = std::max<std::size_t>(segment.p_align, 4);
  const auto aligned = [&](std::size_t offset) { return (offset + alignment - 1) / alignment * alignment; };
  for (std::size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= segment.p_filesz;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + offset);
    const std::string_view owner(reinterpret_cast<const char*>(&note + 1), note.n_namesz);
    const std::size_t content = aligned(offset + sizeof note + note.n_namesz);
    if (content + note.n_descsz > segment.p_filesz) break;
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) {
      return hash_memory(notes + content, note.n_descsz);
    }
    offset = aligned(content + note.n_descsz);
  }
  return 0;
}

/// All but its name and segments.
Module describe_module(const dl_phdr_info& info) noexcept {
  Module module{.name = {}, .begin = UINTPTR_MAX, .bias = info.dlpi_addr};
  for (const auto& segment : segments_of(info)) {
    const std::uintptr_t address = info.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      module.begin = std::min(module.begin, address);
      module.end = std::max<std::uintptr_t>(module.end, address + segment.p_memsz);
    } else if (segment.p_type == PT_NOTE && module.build_id == 0) {
      module.build_id = build_id_in(address, segment);
    } else if (segment.p_type == PT_TLS) {
      module.thread_local_size = segment.p_memsz + segment.p_align;
    } else if (segment.p_type == PT_GNU_STACK) {
      module.needs_executable_stack = (segment.p_flags & PF_X) != 0;
    }
  }
  return module;
}

std::uint64_t hash_contents(const dl_phdr_info& info) noexcept {
  std::uint64_t hash = 0;
  for (const auto& segment : segments_of(info)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R) {
      hash = hash * 0x9e3779b97f4a7c15U + hash_memory(info.dlpi_addr + segment.p_vaddr, segment.p_filesz);
    }
  }
  return hash;
}

// Before any thread can be inside the static's guard.
[[gnu::constructor(101)]] void find_executable() { static_cast<void>(executable_module()); }

/// Stops at the first module for which `is_last` returns true. No module is unloaded during the walk. It
/// allocates nothing, and takes only the loader's own lock.
template <class Visit>
void walk_modules(Visit is_last) {
  const auto call = [](dl_phdr_info* info, std::size_t, void* visit) {
    return (*static_cast<Visit*>(visit))(*info) ? 1 : 0;
  };
  ::dl_iterate_phdr(call, &is_last);
}

void for_each_module(const std::function<void(const dl_phdr_info&)>& visit) {
  const std::lock_guard lock(loader_mutex());
  walk_modules([&](const dl_phdr_info& info) {
    visit(info);
    return false;
  });
}

}  // namespace

std::vector<void*> find_functions(const char* symbol, std::string_view word_in_name) {
  std::vector<std::string> libraries;
  for_each_module([&](const dl_phdr_info& info) {
    if (file_name(info.dlpi_name).find(word_in_name) != std::string_view::npos)
      libraries.emplace_back(info.dlpi_name);
  });
  std::vector<void*> found;
  const auto look_in = [&](void* handle) {
    void* const function = ::dlsym(handle, symbol);
    if (function != nullptr && std::ranges::count(found, function) == 0) found.push_back(function);
  };
  look_in(RTLD_DEFAULT);
  for (const std::string& name : libraries) {
    if (void* const library = keep_loaded(name.c_str())) look_in(library);
  }
  ::dlerror();  // a miss is no error for the user's next call to find
  return found;
}

const Module* ModuleList::find(const void* pointer) const noexcept {
  const auto found = std::ranges::find_if(modules, [&](const Module& one) { return one.contains(pointer); });
  return found != modules.end() ? &*found : nullptr;
}

ModuleList loaded_modules() {
  ModuleList list;
  for_each_module([&](const dl_phdr_info& info) {
    Module& module = list.modules.emplace_back(describe_module(info));
    module.name = info.dlpi_name;
    for (const auto& segment : segments_of(info)) {
      if (segment.p_type == PT_LOAD)
        module.segments.push_back({info.dlpi_addr + segment.p_vaddr, segment.p_memsz});
    }
    list.loads = info.dlpi_adds;
    list.unloads = info.dlpi_subs;
  });
  return list;
}

std::uint64_t count_loads() noexcept {
  std::uint64_t count = 0;
  const std::lock_guard lock(loader_mutex());
  walk_modules([&](const dl_phdr_info& info) {
    count = info.dlpi_adds;
    return true;
  });
  return count;
}

void* keep_loaded(const char* name) noexcept { return ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

const link_map* keep_link_map(const Module& module) noexcept {
  const link_map* entry = nullptr;
  if (void* const handle = keep_loaded(module.name.c_str()))
    ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&entry));
  return entry;
}

bool LoadWatch::may_have_new_library() const noexcept {
  return last_ == nullptr || __atomic_load_n(&last_->l_next, __ATOMIC_RELAXED) != nullptr;
}

const Module& executable_module() noexcept {
  // Never destroyed, since pools may be static objects themselves.
  static const Module& executable =
      *new Module(loaded_modules().modules.front());  // NOLINT(*-unhandled-exception-at-new)
  return executable;
}

std::optional<Module> module_at(std::uintptr_t address, std::span<char> file_name) noexcept {
  std::optional<Module> found;
  walk_modules([&](const dl_phdr_info& info) {
    const auto has_address = [&](const auto& segment) {
      return segment.p_type == PT_LOAD && address - info.dlpi_addr - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments_of(info), has_address)) return false;
    found = describe_module(info);
    file_name[os::file_name(info.dlpi_name).copy(file_name.data(), file_name.size() - 1)] = '\0';
    return true;
  });
  return found;
}

std::string path_of(const Module& module) {
  if (module.name.empty() || module.name.front() == '/') return module.name;
  // The loader noted the directory, which the program may have left since.
  Dl_info unused{};
  void* handle = nullptr;
  std::string origin(PATH_MAX, '\0');
  if (::dladdr1(reinterpret_cast<void*>(module.begin), &unused, &handle, RTLD_DL_LINKMAP) == 0 ||
      ::dlinfo(handle, RTLD_DI_ORIGIN, origin.data()) != 0) {
    return module.name;
  }
  return origin.substr(0, origin.find('\0')).append("/").append(module.file_name());
}

std::uint64_t fingerprint_of_file(const std::string& path) {
  const ElfFile file(path);
  const ElfW(Ehdr)* const header = file.header();
  if (header == nullptr) return 0;
  const auto in_file = file.table<ElfW(Phdr)>(header->e_phoff, header->e_phnum * sizeof(ElfW(Phdr)));
  std::vector<ElfW(Phdr)> segments(in_file.begin(), in_file.end());
  for (auto& segment : segments) {
    if (!file.has(segment.p_offset, segment.p_filesz)) return 0;
    segment.p_vaddr = segment.p_offset;
  }
  dl_phdr_info info{};
  info.dlpi_addr = reinterpret_cast<std::uintptr_t>(header);
  info.dlpi_phdr = segments.data();
  info.dlpi_phnum = static_cast<ElfW(Half)>(segments.size());
  const std::uint64_t build_id = describe_module(info).build_id;
  return build_id != 0 ? build_id : hash_contents(info);
}

Build build_of(const Module& library) {
  return {std::hash<std::string_view>()(library.file_name()), fingerprint(library)};
}

std::vector<Build> builds_of(const ModuleList& loaded) {
  std::vector<Build> builds;
  for (const Module& library : std::span(loaded.modules).subspan(1)) {
    if (builds.size() != most_builds) builds.push_back(build_of(library));
  }
  return builds;
}

const Module* find_other_build(std::span<const Module> modules, std::span<const Build> builds) {
  for (const Module& module : modules) {
    if (module.name.empty()) continue;
    const Build own = build_of(module);
    if (std::ranges::count(builds, own.name, &Build::name) != 0 && std::ranges::count(builds, own) == 0)
      return &module;
  }
  return nullptr;
}

std::uint64_t fingerprint(const Module& module) {
  std::uint64_t hash = module.build_id;
  if (hash != 0) return hash;
  for_each_module([&](const dl_phdr_info& info) {
    if (describe_module(info).begin != module.begin) return;
    // Guarded by the walk's lock, and never destroyed, since pools may be static objects themselves.
    static auto& hashes = *new std::map<std::uintptr_t, std::uint64_t>;
    static std::uint64_t unloads = 0;
    if (std::exchange(unloads, info.dlpi_subs) != info.dlpi_subs) hashes.clear();
    std::uint64_t& known = hashes[module.begin];
    hash = known = known != 0 ? known : hash_contents(info);
  });
  return hash;
}

}  // namespace isopool::os
