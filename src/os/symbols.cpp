#include "os/symbols.hpp"

#include <dlfcn.h>

#include <boost/core/demangle.hpp>
#include <sstream>
#include <vector>

#include ISOPOOL_BACKTRACE_HEADER

namespace isopool::os {
namespace {

void ignore_error(void* /*data*/, const char* /*message*/, int /*code*/) {}

// libbacktrace can never free a state, so all threads share one.
backtrace_state* symbol_tables() {
  static backtrace_state* const state = ::backtrace_create_state(nullptr, 1, &ignore_error, nullptr);
  return state;
}

// A C function called f would otherwise be taken for the type float.
std::string symbol_name(const std::string& symbol) {
  return symbol.starts_with("_Z") ? demangle(symbol.c_str()) : symbol;
}

struct SourceFrame {
  std::string function;
  std::string place;
};

/// Innermost first: more than one where calls were inlined, and none without debug information.
std::vector<SourceFrame> source_frames(std::uintptr_t address) {
  std::vector<SourceFrame> frames;
  const auto add = [](void* found, std::uintptr_t, const char* file, int line, const char* function) {
    static_cast<std::vector<SourceFrame>*>(found)->push_back(
        {function != nullptr ? symbol_name(function) : "",
         file != nullptr ? std::string(" at ") + file + ':' + std::to_string(line) : ""});
    return 0;
  };
  ::backtrace_pcinfo(symbol_tables(), address, add, &ignore_error, &frames);
  return frames;
}

std::string place_in_module(std::uintptr_t address) {
  std::ostringstream text;
  if (Dl_info module{}; ::dladdr(reinterpret_cast<void*>(address), &module) != 0) {
    text << " in " << module.dli_fname << '+';
    address -= reinterpret_cast<std::uintptr_t>(module.dli_fbase);
  } else {
    text << " at ";
  }
  text << "0x" << std::hex << address;
  return text.str();
}

}  // namespace

std::string demangle(const char* symbol) { return boost::core::demangle(symbol); }

std::string function_name(std::uintptr_t address) {
  std::string name;
  const auto keep = [](void* found, std::uintptr_t, const char* symbol, std::uintptr_t, std::uintptr_t) {
    if (symbol != nullptr) *static_cast<std::string*>(found) = symbol;
  };
  ::backtrace_syminfo(symbol_tables(), address, keep, &ignore_error, &name);
  return symbol_name(name);
}

std::string describe_frames(std::span<const std::uintptr_t> addresses) {
  std::string text;
  int number = 0;
  for (const std::uintptr_t address : addresses) {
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
