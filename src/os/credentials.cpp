// The system calls are made directly. glibc's wrappers repeat them on every thread, and abort if the threads'
// capabilities make the results differ.
#include "os/credentials.hpp"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace isopool::os {
namespace {

enum CapabilitySet : std::uint8_t { effective, permitted, inheritable };
using CapabilitySets = decltype(Credentials::capabilities);

constexpr std::uint64_t capability(int number) { return std::uint64_t{1} << number; }

CapabilitySets read_capabilities() noexcept {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<std::array<std::uint32_t, 3>, 2> halves{};
  ::syscall(SYS_capget, &header, halves.data());
  CapabilitySets sets{};
  for (std::size_t set = 0; set != sets.size(); ++set) {
    sets[set] = std::uint64_t{halves[1][set]} << 32 | halves[0][set];
  }
  return sets;
}

bool write_capabilities(const CapabilitySets& sets) noexcept {
  if (sets == read_capabilities()) return true;  // a seccomp filter may forbid even this much
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<std::array<std::uint32_t, 3>, 2> halves{};
  for (std::size_t set = 0; set != sets.size(); ++set) {
    halves[0][set] = static_cast<std::uint32_t>(sets[set]);
    halves[1][set] = static_cast<std::uint32_t>(sets[set] >> 32);
  }
  return ::syscall(SYS_capset, &header, halves.data()) == 0;
}

/// Returns errno, or 0. The thread keeps its permitted capabilities.
int change_user(const Credentials& from, const Credentials& to) noexcept {
  const CapabilitySets& held = from.capabilities;
  write_capabilities({held[permitted], held[permitted], held[inheritable]});  // seteuid() turns them off
  ::prctl(PR_SET_KEEPCAPS, 1);
  const bool is_changed = (from.other_groups == to.other_groups ||
                           ::syscall(SYS_setgroups, to.other_groups.size(), to.other_groups.data()) == 0) &&
                          ::syscall(SYS_setresgid, to.group[0], to.group[1], to.group[2]) == 0 &&
                          ::syscall(SYS_setresuid, to.user[0], to.user[1], to.user[2]) == 0;
  const int code = is_changed ? 0 : errno;
  ::prctl(PR_SET_KEEPCAPS, 0);
  return code;
}

template <class Action>
void for_each_capability(std::uint64_t set, Action act) {
  for (; set != 0; set &= set - 1) act(std::countr_zero(set));
}

/// Changes what the programs that the thread runs will get. Returns errno if a right could not be given up,
/// and otherwise 0. Each step may need a right that the next one takes away.
int change_rights_at_exec(const Credentials& from, const Credentials& to) noexcept {
  const std::uint64_t held = from.capabilities[permitted];
  const std::uint64_t passed =
      to.capabilities[inheritable] & (from.capabilities[inheritable] | (held & from.bounding));
  const std::uint64_t ambient = to.ambient & held & passed;
  const std::uint64_t unbound = from.bounding & ~to.bounding;
  if (passed == from.capabilities[inheritable] && ambient == from.ambient && unbound == 0 &&
      from.secure_bits == to.secure_bits) {
    return 0;
  }
  int code = write_capabilities({held, held, passed}) ? 0 : errno;
  for_each_capability(ambient & ~from.ambient,
                      [](int number) { ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0); });
  for_each_capability(from.ambient & ~ambient, [&](int number) {
    if (::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, number, 0, 0) != 0) code = errno;
  });
  for_each_capability(unbound, [&](int number) {
    if (::prctl(PR_CAPBSET_DROP, number, 0, 0, 0) != 0) code = errno;
  });
  if (from.secure_bits != to.secure_bits && ::prctl(PR_SET_SECUREBITS, to.secure_bits, 0, 0, 0) != 0 &&
      (to.secure_bits & ~from.secure_bits) != 0) {
    code = errno;
  }
  return code;
}

}  // namespace

Credentials Credentials::of_this_thread() {
  Credentials own;
  ::getresuid(&own.user[0], &own.user[1], &own.user[2]);
  ::getresgid(&own.group[0], &own.group[1], &own.group[2]);
  own.other_groups.resize(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
  const int count = ::getgroups(static_cast<int>(own.other_groups.size()), own.other_groups.data());
  own.other_groups.resize(std::min(own.other_groups.size(), static_cast<std::size_t>(std::max(count, 0))));
  own.capabilities = read_capabilities();
  for (int number = 0, is_in = 0; number != 64 && (is_in = ::prctl(PR_CAPBSET_READ, number, 0, 0, 0)) >= 0;
       ++number) {
    if (is_in != 0) own.bounding |= capability(number);
  }
  for_each_capability(own.capabilities[permitted] & own.capabilities[inheritable], [&](int number) {
    if (::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, number, 0, 0) == 1) own.ambient |= capability(number);
  });
  own.secure_bits = std::max(::prctl(PR_GET_SECUREBITS, 0, 0, 0, 0), 0) & ~SECBIT_KEEP_CAPS;
  own.no_new_privileges = ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
  return own;
}

bool Credentials::can_change() const noexcept {
  return (capabilities[permitted] & (capability(CAP_SETUID) | capability(CAP_SETGID))) != 0 ||
         std::ranges::count(user, user[0]) != 3 || std::ranges::count(group, group[0]) != 3;
}

std::uint64_t Credentials::lost_at_exec() const noexcept {
  const bool is_root = (user[0] == 0 || user[1] == 0) && (secure_bits & SECBIT_NOROOT) == 0;
  return capabilities[permitted] & ~(ambient | (is_root ? bounding | capabilities[inheritable] : 0));
}

Credentials Credentials::with_ambient(std::uint64_t added) const {
  Credentials wider = *this;
  wider.capabilities[inheritable] |= added;
  wider.ambient |= added;
  return wider;
}

bool Credentials::adopt(bool keep_kill) const {
  Credentials own = of_this_thread();
  int code = 0;
  if (own.user != user || own.group != group || own.other_groups != other_groups) {
    code = change_user(own, *this);
    own = of_this_thread();
  }
  if (const int failure = change_rights_at_exec(own, *this); failure != 0) code = failure;
  const std::uint64_t kept = keep_kill ? capability(CAP_KILL) : 0;
  const std::uint64_t allowed = (capabilities[permitted] | kept) & own.capabilities[permitted];
  if (!write_capabilities(
          {(capabilities[effective] | kept) & allowed, allowed, read_capabilities()[inheritable]})) {
    code = errno;
  }
  if (no_new_privileges) ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  errno = code;
  return code == 0;
}

}  // namespace isopool::os
