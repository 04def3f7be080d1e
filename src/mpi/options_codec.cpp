#include "mpi/options_codec.hpp"

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail::mpi {
namespace {

/// These travel as their bytes.
auto plain_options(auto& options) noexcept {
  return std::tie(options.max_tasks_per_worker, options.memory_limit, options.start_timeout,
                  options.stack_size, options.idle_timeout, options.threads_per_worker);
}

void save_sandbox(Writer& writer, const std::optional<Sandbox>& sandbox) {
  writer.write(sandbox.has_value());
  if (!sandbox) return;
  // The binding stops compiling when a Sandbox gains a member.
  const auto& [read, write, environment, result_limit, explain] = *sandbox;
  detail::save(writer, std::vector<std::string>(read.begin(), read.end()));
  detail::save(writer, std::vector<std::string>(write.begin(), write.end()));
  detail::save(writer, environment);
  writer.write(result_limit);
  writer.write(explain);
}

std::optional<Sandbox> load_sandbox(Reader& reader) {
  if (!reader.read<bool>()) return std::nullopt;
  const auto read = detail::load<std::vector<std::string>>(reader);
  const auto write = detail::load<std::vector<std::string>>(reader);
  return Sandbox{.read = {read.begin(), read.end()},
                 .write = {write.begin(), write.end()},
                 .environment = detail::load<std::vector<std::string>>(reader),
                 .result_limit = reader.read<std::size_t>(),
                 .explain = reader.read<bool>()};
}

}  // namespace

void save_options(Writer& writer, const PoolOptions& options) {
  std::apply([&](const auto&... option) { (writer.write(option), ...); }, plain_options(options));
  save_sandbox(writer, options.sandbox);
}

PoolOptions load_options(Reader& reader) {
  PoolOptions options;
  std::apply([&](auto&... option) { (reader.read(&option, sizeof option), ...); }, plain_options(options));
  options.sandbox = load_sandbox(reader);
  return options;
}

void save_settings(Writer& writer, const ProcessSettings& first) {
  for (ProcessSettings settings : {first, ProcessSettings::capture()}) {
    settings.environment.clear();  // each rank keeps its own
    settings.save(writer);
  }
}

ProcessSettings load_settings(Reader& reader, int own_rank) {
  const ProcessSettings before = ProcessSettings::load(reader);
  const ProcessSettings after = ProcessSettings::load(reader);
  ProcessSettings own = ProcessSettings::capture();
  own.follow_changes(before, after);
  if (own_rank == 0) own.signals = after.signals;  // this thread is the library's, and blocks them all
  return own;
}

}  // namespace isopool::detail::mpi
