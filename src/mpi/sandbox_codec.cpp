#include "mpi/sandbox_codec.hpp"

#include <string>
#include <vector>

#include "isopool/detail/codec/task_entry.hpp"

namespace isopool::detail::mpi {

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

}  // namespace isopool::detail::mpi
