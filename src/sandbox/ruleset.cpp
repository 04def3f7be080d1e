#include "sandbox/ruleset.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "os/error.hpp"
#include "os/modules.hpp"
#include "sandbox/facilities.hpp"
#include "sandbox/landlock.hpp"
#include "sandbox/public_paths.hpp"

namespace isopool::detail {
namespace {

constexpr landlock::Rights rights_to_read = landlock::read_file | landlock::read_folder;
/// It makes no links, sockets, FIFOs or devices, since the program will read that folder later.
constexpr landlock::Rights rights_to_write =
    rights_to_read | landlock::write_file | landlock::truncate_file | landlock::make_file |
    landlock::make_folder | landlock::remove_file | landlock::remove_folder | landlock::move_between_folders;

class RulesetBuilder {
 public:
  explicit RulesetBuilder(int version)
      : handled_(landlock::all_of_version(version)),
        ruleset_(os::Descriptor::adopt(
            static_cast<int>(::syscall(landlock::create_ruleset_call, &handled_, sizeof handled_, 0)),
            "make a Landlock ruleset")) {}

  void allow(const std::string& path, landlock::Rights rights) const {
    if (const int code = try_to_allow(path, rights)) throw error_for(path, code);
  }

  void allow_if_present(const std::string& path, landlock::Rights rights) const {
    const int code = try_to_allow(path, rights);
    if (code != 0 && code != ENOENT && code != ENOTDIR && code != EACCES) throw error_for(path, code);
  }

  [[nodiscard]] os::Descriptor finish() && noexcept { return std::move(ruleset_); }

 private:
  [[nodiscard]] static std::system_error error_for(const std::string& path, int code) {
    return os::system_error("give its sandbox the path \"" + path + '"', code);
  }

  /// Returns an errno, or zero.
  [[nodiscard]] int try_to_allow(const std::string& path, landlock::Rights rights) const noexcept {
    const os::Descriptor place(::open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat status{};
    if (!place || ::fstat(place.get(), &status) != 0) return errno;
    if (!S_ISDIR(status.st_mode))
      rights &= landlock::read_file | landlock::write_file | landlock::truncate_file;
    const landlock::PathRule rule{rights & handled_.files, place.get()};
    return ::syscall(landlock::add_rule_call, ruleset_.get(), landlock::path_beneath_rule, &rule, 0) == 0
               ? 0
               : errno;
  }

  landlock::Handled handled_;
  os::Descriptor ruleset_;
};

}  // namespace

os::Descriptor make_ruleset(const Sandbox& sandbox) {
  RulesetBuilder rules(require_landlock());
  for (const std::filesystem::path& path : sandbox.read) rules.allow(path, rights_to_read);
  for (const std::filesystem::path& path : sandbox.write) rules.allow(path, rights_to_write);
  for (const char* const path : public_paths) rules.allow_if_present(path, rights_to_read);
  rules.allow_if_present("/dev/null", rights_to_write);
  // A worker loads a task's library when it first needs it. One that came from a descriptor has no path
  // there.
  for (const os::Module& library : os::loaded_modules().modules) {
    if (library.name.find('/') != std::string::npos && !library.name.starts_with("/proc/"))
      rules.allow_if_present(os::path_of(library), landlock::read_file);
  }
  return std::move(rules).finish();
}

void enter_ruleset(const os::Descriptor& ruleset) {
  if (::syscall(landlock::restrict_self_call, ruleset.get(), 0) != 0)
    throw os::system_error("enter its Landlock domain");
}

}  // namespace isopool::detail
