// How a pool's workers are to be made, on its way from rank 0 to the ranks.
#pragma once

#include "isopool/options.hpp"
#include "worker/process_settings.hpp"

namespace isopool::detail::mpi {

/// Writes the options that are the same on every rank. Loading leaves the others at their defaults.
void save_options(Writer& writer, const PoolOptions& options);
[[nodiscard]] PoolOptions load_options(Reader& reader);

/// Writes the settings that rank 0 had as it joined, and those that this thread has now.
void save_settings(Writer& writer, const ProcessSettings& first);
/// Hosts may differ in users and limits, so another rank follows only what the program has changed.
[[nodiscard]] ProcessSettings load_settings(Reader& reader, int own_rank);

}  // namespace isopool::detail::mpi
