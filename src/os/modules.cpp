#include "os/modules.hpp"

#include <link.h>

#include <algorithm>
#include <mutex>

#include "os/fork.hpp"

namespace isopool::os {

std::vector<Module> loaded_modules() {
  std::vector<Module> modules;
  const auto add = [](dl_phdr_info* info, std::size_t, void* found) {
    Module module{info->dlpi_name, UINTPTR_MAX, 0};
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      module.begin = std::min<std::uintptr_t>(module.begin, info->dlpi_addr + segment.p_vaddr);
      module.end = std::max<std::uintptr_t>(module.end, info->dlpi_addr + segment.p_vaddr + segment.p_memsz);
    }
    static_cast<std::vector<Module>*>(found)->push_back(std::move(module));
    return 0;
  };
  const std::lock_guard lock(loader_mutex());
  ::dl_iterate_phdr(add, &modules);
  return modules;
}

std::optional<PortableAddress> to_portable(const void* pointer) {
  for (const Module& module : loaded_modules()) {
    if (module.contains(pointer)) {
      return PortableAddress{module.name, reinterpret_cast<std::uintptr_t>(pointer) - module.begin};
    }
  }
  return std::nullopt;
}

const void* from_portable(const PortableAddress& address) {
  for (const Module& module : loaded_modules()) {
    if (module.name == address.module && address.offset < module.end - module.begin) {
      return reinterpret_cast<const void*>(module.begin + address.offset);
    }
  }
  return nullptr;
}

}  // namespace isopool::os
