#include "os/symbols.hpp"

#include <dlfcn.h>

#include <array>
#include <boost/core/demangle.hpp>
#include <charconv>
#include <mutex>
#include <system_error>
#include <vector>

#include "os/elf_file.hpp"
#include "os/fork.hpp"
#include "os/modules.hpp"

#ifdef ISOPOOL_BACKTRACE_PREFIX
#include "os/backtrace.hpp"
#endif

namespace isopool::os {
namespace {

// A C function called f would otherwise be taken for the type float.
std::string symbol_name(const std::string& symbol) {
  return symbol.starts_with("_Z") ? demangle(symbol.c_str()) : symbol;
}

struct SourceFrame {
  std::string function;
  std::string place;
};

#ifdef ISOPOOL_BACKTRACE_PREFIX

void ignore_error(void* /*data*/, const char* /*message*/, int /*code*/) {}

// libbacktrace can never free a state, so all threads share one. Its first lookup walks the loader's list, so
// every lookup holds loader_mutex().
BacktraceState* debug_information() {
  static BacktraceState* const state = backtrace_create_state(nullptr, 1, &ignore_error, nullptr);
  return state;
}

/// Innermost first: more than one where calls were inlined, and none without debug information.
std::vector<SourceFrame> source_frames(std::uintptr_t address) {
  std::vector<SourceFrame> frames;
  const auto add = [](void* found, std::uintptr_t, const char* file, int line, const char* function) {
    static_cast<std::vector<SourceFrame>*>(found)->push_back(
        {function != nullptr ? symbol_name(function) : "",
         file != nullptr ? std::string(" at ") + file + ':' + std::to_string(line) : ""});
    return 0;
  };
  const std::lock_guard lock(loader_mutex());
  backtrace_pcinfo(debug_information(), address, add, &ignore_error, &frames);
  return frames;
}

#else

std::vector<SourceFrame> source_frames(std::uintptr_t /*address*/) { return {}; }

#endif

std::string in_hex(std::uintptr_t number) {
  std::array<char, 2 * sizeof number> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

std::string place_in_module(std::uintptr_t address) {
  Dl_info module{};
  if (::dladdr(reinterpret_cast<void*>(address), &module) == 0) return " at " + in_hex(address);
  return std::string(" in ") + module.dli_fname + '+' +
         in_hex(address - reinterpret_cast<std::uintptr_t>(module.dli_fbase));
}

}  // namespace

std::string demangle(const char* symbol) { return boost::core::demangle(symbol); }

std::string function_name(std::uintptr_t address) {
  const ModuleList loaded = loaded_modules();
  const Module* const module = loaded.find(reinterpret_cast<const void*>(address));
  if (module == nullptr) return {};
  const bool is_library = !module->name.empty();
  const std::string path = is_library ? path_of(*module) : "/proc/self/exe";
  try {
    if (is_library && module->build_id != 0 && module->build_id != fingerprint_of_file(path))
      return {};  // replaced
    return symbol_name(ElfFile(path).function_at(address - module->bias));
  } catch (const std::system_error&) {
    return {};
  }
}

std::string describe_frames(std::span<const StackFrame> stack) {
  std::string text;
  int number = 0;
  for (const auto& [address, foreign_module] : stack) {
    if (!foreign_module.empty()) {
      text += '#' + std::to_string(number++) + " ?? in " + foreign_module + '+' + in_hex(address) + '\n';
      continue;
    }
    std::vector<SourceFrame> frames = source_frames(address);
    if (frames.empty()) frames.emplace_back();
    // The symbol table has the qualified name, which debug information lacks for a local function.
    if (std::string name = function_name(address); !name.empty()) frames.back().function = std::move(name);
    for (const SourceFrame& frame : frames) {
      text += '#' + std::to_string(number++) + ' ' + (frame.function.empty() ? "??" : frame.function) +
              (frame.place.empty() ? place_in_module(address) : frame.place) + '\n';
    }
  }
  return text;
}

}  // namespace isopool::os
