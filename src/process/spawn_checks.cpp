#include "process/spawn_checks.hpp"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "isopool/errors.hpp"
#include "os/proc.hpp"

namespace isopool::detail {
namespace {

std::span<const ElfW(Phdr)> segments_of_executable() noexcept {
  return {reinterpret_cast<const ElfW(Phdr)*>(::getauxval(AT_PHDR)), ::getauxval(AT_PHNUM)};
}

const ElfW(Phdr) * find_segment(ElfW(Word) type) noexcept {
  const std::span segments = segments_of_executable();
  const auto found = std::ranges::find(segments, type, &ElfW(Phdr)::p_type);
  return found != segments.end() ? &*found : nullptr;
}

/// Go's linker, for one, makes executables that start in another way.
bool starts_through_libc() noexcept {
  const ElfW(Phdr)* const headers = find_segment(PT_PHDR);
  const ElfW(Phdr)* const dynamic = find_segment(PT_DYNAMIC);
  if (headers == nullptr || dynamic == nullptr) return false;
  const std::uintptr_t bias = ::getauxval(AT_PHDR) - headers->p_vaddr;
  std::uintptr_t names = 0;
  std::size_t size = 0;
  for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(bias + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  if (names < bias) names += bias;  // the loader relocates it on most machines, but not on all
  return std::string_view(reinterpret_cast<const char*>(names), size).find("__libc_start_main") !=
         std::string_view::npos;
}

bool would_run_in_secure_mode(const os::Descriptor& executable) {
  struct stat file{};
  ::fstat(executable.get(), &file);
  return ::getauxval(AT_SECURE) != 0 || ::getuid() != ::geteuid() || ::getgid() != ::getegid() ||
         ((file.st_mode & S_ISUID) != 0 && file.st_uid != ::getuid()) ||
         ((file.st_mode & S_ISGID) != 0 && file.st_gid != ::getgid()) ||
         (::getuid() != 0 &&
          ::getxattr(os::descriptor_path(executable.get()).c_str(), "security.capability", nullptr, 0) > 0);
}

bool can_map_as_code(const os::Descriptor& file) noexcept {
  void* const code = ::mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0);
  return code != MAP_FAILED && ::munmap(code, 1) == 0;
}

}  // namespace

void refuse_spawn(const std::string& cause) {
  throw BrokenExecutor(
      "StartMethod::spawn cannot work here: " + cause +
      "; or else use StartMethod::fork, with a ForkServer that is made before any thread starts");
}

void check_preload_will_work(const os::Descriptor& executable, const os::Descriptor& preload) {
#ifdef __powerpc__
  refuse_spawn("programs start in another way on PowerPC; run on another architecture");
#endif
  if (find_segment(PT_INTERP) == nullptr)
    refuse_spawn("the program is linked fully statically; link it without -static");
  if (::getauxval(AT_BASE) == 0)
    refuse_spawn("the program was started through the dynamic loader; start it directly");
  if (!starts_through_libc())
    refuse_spawn("the program does not start through the C library; link it with a C compiler");
  if (would_run_in_secure_mode(executable)) {
    refuse_spawn(
        "the program is set-user-ID, set-group-ID, has file capabilities or runs with an effective user that "
        "is not its real one, so the loader ignores LD_PRELOAD; make a ForkServer(StartMethod::spawn) before "
        "changing users, from an ordinary executable");
  }
  if (!can_map_as_code(preload)) {
    refuse_spawn("a security policy forbids mapping a memfd as code; allow that for this program");
  }
}

}  // namespace isopool::detail
