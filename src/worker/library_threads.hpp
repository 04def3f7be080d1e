// Keeps numerical libraries from starting a thread for every CPU in every worker.
#pragma once

#include <vector>

#include "worker/messages.hpp"

namespace isopool::detail {

class LibraryThreads {
 public:
  /// Finds the libraries that are loaded. The fork server does that once for all its workers.
  LibraryThreads();

  /// Call it on the thread that runs the tasks, since OpenMP's limit holds for one thread.
  void limit(const WorkerSpec& spec, WorkerId id) const;
  [[nodiscard]] LibraryThreads without(const LibraryThreads& others) &&;

 private:
  struct Library {
    const char* variable;  // with which the user can choose
    void (*call)(void* setter, int threads);
    void* setter;
  };

  std::vector<Library> libraries_;
};

}  // namespace isopool::detail
