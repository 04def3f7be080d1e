// Stands for OpenBLAS, MKL and BLIS, and only remembers what each is told.

#include <array>
#include <cstdint>

namespace {
std::array<int, 3> limits;
}

// NOLINTBEGIN(*-identifier-naming)
extern "C" {
void openblas_set_num_threads(int count) { limits[0] = count; }
void MKL_Set_Num_Threads(int count) { limits[1] = count; }
void bli_thread_set_num_threads(std::int64_t count) { limits[2] = static_cast<int>(count); }
const std::array<int, 3>* limits_of_libraries() { return &limits; }
}
// NOLINTEND(*-identifier-naming)
