#include "sandbox/environment.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace isopool::detail {
namespace {

// Not all that begin with LC_: people pass secrets through ssh under such names.
constexpr std::array<std::string_view, 16> inherited_variables{
    "LANG",     "LANGUAGE",          "LC_ALL",         "LC_ADDRESS",   "LC_COLLATE",
    "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",  "LC_MONETARY",
    "LC_NAME",  "LC_NUMERIC",        "LC_PAPER",       "LC_TELEPHONE", "LC_TIME",
    "TZ"};

std::string_view variable_of(std::string_view entry) noexcept { return entry.substr(0, entry.find('=')); }

}  // namespace

std::vector<std::string> sandboxed_environment(const Sandbox& sandbox,
                                               std::span<const std::string> of_program) {
  std::vector<std::string> entries;
  const auto add_if_new = [&](const std::string& entry) {
    if (std::ranges::count(entries, variable_of(entry), &variable_of) == 0) entries.push_back(entry);
  };
  std::for_each(sandbox.environment.rbegin(), sandbox.environment.rend(), add_if_new);
  for (const std::filesystem::path& path : sandbox.write) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
      add_if_new("TMPDIR=" + std::filesystem::absolute(path).string());
  }
  for (const std::string& entry : of_program) {
    if (std::ranges::count(inherited_variables, variable_of(entry)) != 0) add_if_new(entry);
  }
  return entries;
}

}  // namespace isopool::detail
