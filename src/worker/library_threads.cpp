#include "worker/library_threads.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string_view>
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
  void* const library = ::dladdr(setter, &place) != 0 ? os::keep_loaded(place.dli_fname) : nullptr;
  auto* const to_start = static_cast<int*>(::dlsym(library, "blas_num_threads"));
  const auto* const has_threads = static_cast<const int*>(::dlsym(library, "blas_server_avail"));
  if (to_start != nullptr && has_threads != nullptr && *has_threads == 0)
    *to_start = std::min(*to_start, threads);
  ::dlerror();
  call_setter<int>(setter, threads);
}

/// A BLAS library follows OpenMP's variable if its own is not set, and the default must not raise that limit.
int limit_from_openmp_variable() {
  const char* const variable = std::getenv("OMP_NUM_THREADS");
  const std::string_view text = variable != nullptr ? variable : "";
  int threads = 0;
  std::from_chars(text.data(), text.data() + text.size(), threads);
  return threads > 0 ? threads : std::numeric_limits<int>::max();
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
  if (!spec.has_chosen_library_threads && id.is_dedicated()) return;
  for (const Library& library : libraries_) {
    if (spec.has_chosen_library_threads) {
      library.call(library.setter, spec.library_threads);
    } else if (std::getenv(library.variable) == nullptr) {
      library.call(library.setter, std::min(spec.library_threads, limit_from_openmp_variable()));
    }
  }
}

LibraryThreads LibraryThreads::without(const LibraryThreads& others) && {
  std::erase_if(libraries_, [&](const Library& library) {
    return std::ranges::count(others.libraries_, library.setter, &Library::setter) != 0;
  });
  return std::move(*this);
}

}  // namespace isopool::detail
