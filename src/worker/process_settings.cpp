#include "worker/process_settings.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "isopool/detail/codec/standard_codecs.hpp"
#include "os/proc.hpp"

namespace isopool::detail {
namespace {

using Resource = decltype(RLIMIT_CPU);

rlimit limit_on(std::size_t resource) noexcept {
  rlimit limit{};
  ::getrlimit(static_cast<Resource>(resource), &limit);
  return limit;
}

void set_limit(std::size_t resource, rlimit limit) noexcept {
  ::setrlimit(static_cast<Resource>(resource), &limit);
}

template <class Settings>
auto members_of(Settings& settings) {
  return std::tie(settings.credentials, settings.limits, settings.umask, settings.signals.ignored,
                  settings.signals.handled, settings.environment);
}

}  // namespace

ProcessSettings ProcessSettings::capture() {
  ProcessSettings own{os::Credentials::of_this_thread(),
                      {},
                      os::current_umask(),
                      SignalSettings::capture(),
                      os::current_environment()};
  for (std::size_t resource = 0; resource != own.limits.size(); ++resource) {
    const rlimit limit = limit_on(resource);
    own.limits[resource] = {limit.rlim_cur, limit.rlim_max};
  }
  return own;
}

void ProcessSettings::save(Writer& writer) const {
  std::apply([&](const auto&... member) { (detail::save(writer, member), ...); }, members_of(*this));
}

ProcessSettings ProcessSettings::load(Reader& reader) {
  ProcessSettings loaded;
  std::apply([&](auto&... member) { (detail::fill(reader, member), ...); }, members_of(loaded));
  return loaded;
}

void ProcessSettings::follow_changes(const ProcessSettings& before, const ProcessSettings& after) {
  const auto follow = [](auto& own, const auto& old_value, const auto& new_value) {
    if (old_value != new_value) own = new_value;
  };
  follow(credentials, before.credentials, after.credentials);
  follow(umask, before.umask, after.umask);
  follow(signals, before.signals, after.signals);
  for (std::size_t i = 0; i != limits.size(); ++i) follow(limits[i], before.limits[i], after.limits[i]);
}

void ProcessSettings::raise_hard_limits() const noexcept {
  for (std::size_t resource = 0; resource != limits.size(); ++resource) {
    const rlimit own = limit_on(resource);
    if (own.rlim_max < limits[resource].second) set_limit(resource, {own.rlim_cur, limits[resource].second});
  }
}

void ProcessSettings::apply() {
  // Not setenv(), whose lock may have been held at the fork.
  char** const entries = new char*[environment.size() + 1]();
  std::ranges::transform(environment, entries, [](std::string& entry) { return entry.data(); });
  ::environ = entries;
  ::umask(umask);
  signals.apply();
  for (std::size_t resource = 0; resource != limits.size(); ++resource) {
    const rlimit own = limit_on(resource);
    const rlim_t hard = std::min(limits[resource].second, own.rlim_max);
    const rlim_t soft = std::min(limits[resource].first, hard);
    if (soft != own.rlim_cur || hard != own.rlim_max) set_limit(resource, {soft, hard});
  }
}

}  // namespace isopool::detail
