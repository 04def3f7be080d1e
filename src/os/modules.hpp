// The executable and shared libraries in this address space.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace isopool::os {

[[nodiscard]] constexpr std::string_view file_name(std::string_view path) noexcept {
  return path.substr(path.rfind('/') + 1);
}

struct Module {
  struct Segment {
    std::uintptr_t begin = 0;
    std::size_t size = 0;
  };

  /// False for a gap between its segments, in which another library may lie, now or later.
  [[nodiscard]] bool contains(const void* pointer) const noexcept {
    // A task's entry is data, which comes last.
    for (const Segment& segment : segments | std::views::reverse) {
      if (reinterpret_cast<std::uintptr_t>(pointer) - segment.begin < segment.size) return true;
    }
    return false;
  }

  [[nodiscard]] std::string_view file_name() const noexcept { return os::file_name(name); }

  std::string name;  // as it was loaded; empty for the executable
  std::vector<Segment> segments{};
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::uintptr_t bias = 0;            // what the loader added to the addresses in the file
  std::uint64_t build_id = 0;         // a hash of it; zero if the linker wrote none
  std::size_t thread_local_size = 0;  // with room to align it
  bool needs_executable_stack = false;
};

struct ModuleList {
  /// Null if no module has that address.
  [[nodiscard]] const Module* find(const void* pointer) const noexcept;

  std::vector<Module> modules;  // the executable first
  std::uint64_t loads = 0;      // as from `count_loads()`
  std::uint64_t unloads = 0;    // while this stays the same, every address keeps its meaning
};

[[nodiscard]] ModuleList loaded_modules();
/// Changes whenever a library is loaded.
[[nodiscard]] std::uint64_t count_loads() noexcept;
/// Takes no lock.
[[nodiscard]] const Module& executable_module() noexcept;
/// Allocates nothing, so a crash handler may call it. It lists no segments, and the name is written to
/// `file_name` instead, cut to fit.
[[nodiscard]] std::optional<Module> module_at(std::uintptr_t address, std::span<char> file_name) noexcept;
/// Returns a handle for `dlsym()`, or null unless that library is loaded. The handle is never closed, so the
/// library stays loaded.
[[nodiscard]] void* keep_loaded(const char* name) noexcept;
/// The same, but it returns the loader's entry for the library.
[[nodiscard]] const link_map* keep_link_map(const Module& module) noexcept;
/// Returns each definition of a symbol: the global one, and those in libraries whose file names contain that
/// word. Those libraries then stay loaded.
[[nodiscard]] std::vector<void*> find_functions(const char* symbol, std::string_view word_in_name);
/// Its name, made absolute.
[[nodiscard]] std::string path_of(const Module& module);

/// Tells builds apart: the build ID, or else a hash of the code and constants, which takes reading them once.
[[nodiscard]] std::uint64_t fingerprint(const Module& module);
/// What that would be for this file once loaded. Zero if it cannot be read as a library.
[[nodiscard]] std::uint64_t fingerprint_of_file(const std::string& path);

/// Lets another process check that it has loaded the same build of a library.
struct Build {
  std::uint64_t name = 0;  // a hash of the file's name
  std::uint64_t fingerprint = 0;

  friend bool operator==(const Build&, const Build&) = default;
};
inline constexpr std::size_t most_builds = 2048;

[[nodiscard]] Build build_of(const Module& library);
/// Of the first `most_builds` libraries.
[[nodiscard]] std::vector<Build> builds_of(const ModuleList& loaded);
/// Null unless `builds` has the name of one of these modules, but not its build.
[[nodiscard]] const Module* find_other_build(std::span<const Module> modules, std::span<const Build> builds);

/// Tells without a lock whether a library may have been loaded since this was made. It keeps the library that
/// was then the last one loaded.
class LoadWatch {
 public:
  [[nodiscard]] bool may_have_new_library() const noexcept;

 private:
  const link_map* last_ = keep_link_map(loaded_modules().modules.back());
};

}  // namespace isopool::os
