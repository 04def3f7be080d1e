#pragma once

#include "os/modules.hpp"

namespace isopool::os {

/// Does what the loader does at the end of exit(), but only for the libraries that are not in `earlier`.
/// Nothing of those libraries may be used afterwards.
void run_destructors_of_libraries_since(const ModuleList& earlier);

}  // namespace isopool::os
