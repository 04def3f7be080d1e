#include "worker/library_threads.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "os/modules.hpp"

namespace isopool::detail {
namespace {

template <class Count>
void call_setter(void* setter, int threads) {
  reinterpret_cast<void (*)(Count)>(setter)(threads);
}

/// A fork ends OpenBLAS's threads, and its setter starts as many again as it has ever had before it applies
/// the limit. Lowering that count first spares every worker a set of idle threads.
void call_openblas_setter(void* setter, int threads) {
  Dl_info place{};
  void* const library =
      ::dladdr(setter, &place) != 0 ? ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  auto* const to_start = static_cast<int*>(::dlsym(library, "blas_num_threads"));
  const auto* const has_threads = static_cast<const int*>(::dlsym(library, "blas_server_avail"));
  if (to_start != nullptr && has_threads != nullptr && *has_threads == 0)
    *to_start = std::min(*to_start, threads);
  ::dlerror();
  call_setter<int>(setter, threads);
}

struct KnownLibrary {
  const char* word_in_name;
  const char* variable;
  const char* setter;
  void (*call)(void* setter, int threads);
};

// OpenMP comes last, since the others may set its limit too.
constexpr std::array<KnownLibrary, 7> known_libraries{{
    {"blas", "OPENBLAS_NUM_THREADS", "openblas_set_num_threads", &call_openblas_setter},
    {"blas", "OPENBLAS_NUM_THREADS", "openblas_set_num_threads64_", &call_openblas_setter},
    {"blas", "OPENBLAS_NUM_THREADS", "scipy_openblas_set_num_threads", &call_openblas_setter},
    {"blas", "OPENBLAS_NUM_THREADS", "scipy_openblas_set_num_threads64_", &call_openblas_setter},
    {"mkl", "MKL_NUM_THREADS", "MKL_Set_Num_Threads", &call_setter<int>},
    {"blis", "BLIS_NUM_THREADS", "bli_thread_set_num_threads", &call_setter<std::int64_t>},
    {"omp", "OMP_NUM_THREADS", "omp_set_num_threads", &call_setter<int>},
}};

}  // namespace

LibraryThreads::LibraryThreads() {
  for (const KnownLibrary& known : known_libraries) {
    for (void* const setter : os::find_functions(known.setter, known.word_in_name))
      libraries_.push_back({known.variable, known.call, setter});
  }
}

void LibraryThreads::limit(const WorkerSpec& spec, WorkerId id) const {
  for (const Library& library : libraries_) {
    if (spec.has_chosen_library_threads || (!id.is_dedicated() && std::getenv(library.variable) == nullptr))
      library.call(library.setter, spec.library_threads);
  }
}

void LibraryThreads::limit_new(const WorkerSpec& spec, WorkerId id) {
  LibraryThreads added;
  std::erase_if(added.libraries_, [&](const Library& library) {
    return std::ranges::count(libraries_, library.setter, &Library::setter) != 0;
  });
  added.limit(spec, id);
  libraries_.insert(libraries_.end(), added.libraries_.begin(), added.libraries_.end());
}

}  // namespace isopool::detail
