#include "mpi/fingerprint.hpp"

#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <span>
#include <string_view>

#include "os/fork.hpp"

namespace isopool::detail::mpi {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t more) noexcept {
  return hash * 0x9e3779b97f4a7c15U + more;
}

std::uint64_t hash_memory(std::uintptr_t address, std::size_t size) noexcept {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(address), size});
}

/// Covers the layout, the build ID and the constants. Code is left out: a debugger's breakpoints change it.
std::uint64_t hash_module(const dl_phdr_info& module) noexcept {
  const std::span segments(module.dlpi_phdr, module.dlpi_phnum);
  std::uint64_t hash = hash_memory(reinterpret_cast<std::uintptr_t>(segments.data()), segments.size_bytes());
  for (const auto& segment : segments) {
    if (segment.p_type == PT_NOTE || (segment.p_type == PT_LOAD && segment.p_flags == PF_R)) {
      hash = mix(hash, hash_memory(module.dlpi_addr + segment.p_vaddr, segment.p_filesz));
    }
  }
  return hash;
}

}  // namespace

std::uint64_t module_fingerprint(const void* address) noexcept {
  struct Search {
    std::uintptr_t address;
    std::uint64_t fingerprint = 0;
  } search{reinterpret_cast<std::uintptr_t>(address)};

  const auto visit = [](dl_phdr_info* module, std::size_t, void* context) {
    Search& wanted = *static_cast<Search*>(context);
    const auto has_address = [&](const auto& segment) {
      return segment.p_type == PT_LOAD &&
             wanted.address - module->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(std::span(module->dlpi_phdr, module->dlpi_phnum), has_address)) return 0;
    wanted.fingerprint = hash_module(*module);
    return 1;
  };
  const std::lock_guard lock(os::loader_mutex());
  ::dl_iterate_phdr(visit, &search);
  return search.fingerprint;
}

std::uint64_t program_fingerprint() noexcept {
  static constexpr char in_this_library = 0;
  return mix(module_fingerprint(reinterpret_cast<const void*>(::getauxval(AT_ENTRY))),
             module_fingerprint(&in_this_library));
}

}  // namespace isopool::detail::mpi
