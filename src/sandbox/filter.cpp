#include "sandbox/filter.hpp"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "os/error.hpp"
#include "os/fork.hpp"
#include "os/shared_memory.hpp"
#include "sandbox/call_rules.hpp"
#include "sandbox/facilities.hpp"

#if __has_include(<seccomp.h>)
#include <seccomp.h>
#endif

namespace isopool::detail {

#if __has_include(<seccomp.h>)

namespace {

constexpr const char* compiling_filter = "compile its sandbox's filter";

/// It is set once the library is loaded, so that naming a call takes none of the loader's locks.
constinit std::atomic<decltype(&seccomp_syscall_resolve_num_arch)> resolve_call_number = nullptr;

/// A filter that is being put together.
class FilterCompiler {
 public:
  explicit FilterCompiler(bool explain) : explain_(explain), context_(init_(unlisted_action()), release_) {
    if (!context_) throw os::system_error(compiling_filter, ENOMEM);
    resolve_call_number =
        find<decltype(seccomp_syscall_resolve_num_arch)>("seccomp_syscall_resolve_num_arch");
    check(set_(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRAP));
#if SCMP_VER_MAJOR > 2 || SCMP_VER_MINOR >= 5
    constexpr std::uint32_t as_binary_tree = 2;
    set_(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, as_binary_tree);  // an older library makes a slower list
#endif
  }

  void add(const CallRule& rule) {
    const int number = resolve_name_(rule.name);
    const std::uint32_t action = action_for(rule.action);
    if (number < 0 || action == unlisted_action()) return;
    std::vector<scmp_arg_cmp> comparisons;
    comparisons.reserve(rule.conditions.size());
    for (const auto& [argument, value, mask] : rule.conditions)
      comparisons.push_back({argument, SCMP_CMP_MASKED_EQ, mask, value});
    check(
        add_(context_.get(), action, number, static_cast<unsigned>(comparisons.size()), comparisons.data()));
  }

  [[nodiscard]] std::vector<std::uint64_t> finish() const {
    const os::Descriptor file = os::create_memory_file("filter", 0);
    check(export_(context_.get(), file.get()));
    const off_t size = ::lseek(file.get(), 0, SEEK_CUR);
    std::vector<std::uint64_t> filter(static_cast<std::size_t>(size) / sizeof(sock_filter));
    if (::pread(file.get(), filter.data(), std::span(filter).size_bytes(), 0) != size)
      throw os::system_error(compiling_filter);
    return filter;
  }

 private:
  /// It is never unloaded.
  static void* open_library() {
    const std::lock_guard lock(os::loader_mutex());
    void* const library = facility_caps().has_libseccomp ? ::dlopen("libseccomp.so.2", RTLD_NOW) : nullptr;
    if (library == nullptr) refuse_sandbox("libseccomp.so.2 cannot be loaded; install libseccomp");
    return library;
  }

  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    void* const function = ::dlsym(library_, name);
    if (function == nullptr) refuse_sandbox(std::string("libseccomp is too old to have ") + name);
    return reinterpret_cast<Function*>(function);
  }

  static void check(int result) {
    if (result < 0) throw os::system_error(compiling_filter, -result);
  }

  [[nodiscard]] std::uint32_t unlisted_action() const noexcept {
    return explain_ ? SCMP_ACT_TRAP : SCMP_ACT_ERRNO(ENOSYS);
  }

  /// A trap does not make the call. Unlike a kill, it lets the crash handler say which call it was.
  [[nodiscard]] std::uint32_t action_for(CallRule::Action action) const noexcept {
    if (action == CallRule::Action::allow) return SCMP_ACT_ALLOW;
    if (action == CallRule::Action::hide) return SCMP_ACT_ERRNO(ENOSYS);
    return action == CallRule::Action::forbid || explain_ ? SCMP_ACT_TRAP : SCMP_ACT_ERRNO(EPERM);
  }

  void* library_ = open_library();
  decltype(&seccomp_init) init_ = find<decltype(seccomp_init)>("seccomp_init");
  decltype(&seccomp_release) release_ = find<decltype(seccomp_release)>("seccomp_release");
  decltype(&seccomp_attr_set) set_ = find<decltype(seccomp_attr_set)>("seccomp_attr_set");
  decltype(&seccomp_rule_add_array) add_ = find<decltype(seccomp_rule_add_array)>("seccomp_rule_add_array");
  decltype(&seccomp_export_bpf) export_ = find<decltype(seccomp_export_bpf)>("seccomp_export_bpf");
  decltype(&seccomp_syscall_resolve_name) resolve_name_ =
      find<decltype(seccomp_syscall_resolve_name)>("seccomp_syscall_resolve_name");

  bool explain_;
  std::unique_ptr<void, decltype(&seccomp_release)> context_;
};

}  // namespace

std::vector<std::uint64_t> compile_filter(bool explain) {
  require_seccomp();
  FilterCompiler compiler(explain);
  for (const CallRule& rule : call_rules()) compiler.add(rule);
  return compiler.finish();
}

std::string system_call_name(int number) {
  const auto resolve = resolve_call_number.load();
  // libseccomp gives negative numbers to the calls of other architectures.
  if (resolve == nullptr || number < 0) return {};
  const std::unique_ptr<char, decltype([](char* text) { std::free(text); })> name(
      resolve(SCMP_ARCH_NATIVE, number));
  return name ? name.get() : "";
}

#else

std::vector<std::uint64_t> compile_filter(bool /*explain*/) {
  refuse_sandbox("it was built without libseccomp; install libseccomp-dev, and build isopool again");
}

std::string system_call_name(int /*number*/) { return {}; }

#endif

void load_filter(std::span<std::uint64_t> filter) {
  const auto pid = static_cast<std::uint32_t>(::getpid());
  for (std::uint64_t& word : filter) {
    auto instruction = std::bit_cast<sock_filter>(word);
    if (instruction.k != own_pid_mark) continue;
    instruction.k = pid;
    word = std::bit_cast<std::uint64_t>(instruction);
  }
  const sock_fprog program{static_cast<unsigned short>(filter.size()),
                           reinterpret_cast<sock_filter*>(filter.data())};
  if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
    throw os::system_error("load its seccomp filter");
}

}  // namespace isopool::detail
