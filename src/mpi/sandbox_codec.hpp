// A pool's Sandbox on its way to the ranks.
#pragma once

#include <optional>

#include "isopool/detail/codec/payload.hpp"
#include "isopool/sandbox.hpp"

namespace isopool::detail::mpi {

void save_sandbox(Writer& writer, const std::optional<Sandbox>& sandbox);
[[nodiscard]] std::optional<Sandbox> load_sandbox(Reader& reader);

}  // namespace isopool::detail::mpi
