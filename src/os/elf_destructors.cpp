#include "os/elf_destructors.hpp"

#include <link.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

namespace isopool::os {
namespace {

/// What a loaded library's dynamic section says.
class DynamicSection {
 public:
  explicit DynamicSection(const link_map& library) noexcept : library_(&library) {}

  [[nodiscard]] bool needs(const DynamicSection& other) const noexcept {
    const std::string_view soname = other.value(DT_SONAME) != 0 ? other.text(other.value(DT_SONAME)) : "";
    for (const ElfW(Dyn)* entry = library_->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag != DT_NEEDED) continue;
      const std::string_view name = text(entry->d_un.d_val);
      if (name == soname || file_name(name) == file_name(other.library_->l_name)) return true;
    }
    return false;
  }

  void run_destructors() const {
    using Destructor = void (*)();
    const std::span destructors(reinterpret_cast<const Destructor*>(library_->l_addr + value(DT_FINI_ARRAY)),
                                value(DT_FINI_ARRAYSZ) / sizeof(Destructor));
    for (std::size_t left = destructors.size(); left != 0;) destructors[--left]();
    if (value(DT_FINI) != 0) reinterpret_cast<Destructor>(library_->l_addr + value(DT_FINI))();
  }

 private:
  /// Zero if there is no such entry.
  [[nodiscard]] std::uintptr_t value(int tag) const noexcept {
    const ElfW(Dyn)* entry = library_->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }
  [[nodiscard]] const char* text(std::uintptr_t offset) const noexcept {
    // The loader relocates it on most machines, but not on all.
    const std::uintptr_t table = value(DT_STRTAB);
    return reinterpret_cast<const char*>(table < library_->l_addr ? library_->l_addr + table : table) +
           offset;
  }

  const link_map* library_;
};

}  // namespace

void run_destructors_of_libraries_since(const ModuleList& earlier) {
  if (count_loads() == earlier.loads) return;
  std::vector<DynamicSection> left;
  for (const Module& module : loaded_modules().modules) {
    const auto is_same = [&](const Module& old) {
      return old.begin == module.begin && old.name == module.name;
    };
    if (std::ranges::any_of(earlier.modules, is_same)) continue;
    // It is kept, so no destructor can unload a library and have its destructors run twice.
    if (const link_map* const library = keep_link_map(module)) left.emplace_back(*library);
  }
  std::ranges::reverse(left);
  while (!left.empty()) {
    // A library goes before those that it needs, and otherwise the latest goes first. In a cycle, any order
    // is as good as another.
    auto next = std::ranges::find_if(left, [&](const DynamicSection& one) {
      return std::ranges::none_of(left, [&](const DynamicSection& other) { return other.needs(one); });
    });
    if (next == left.end()) next = left.begin();
    next->run_destructors();
    left.erase(next);
  }
}

}  // namespace isopool::os
