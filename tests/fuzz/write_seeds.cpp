// Gives libFuzzer the seeds, as files in the folder that ISOPOOL_FUZZ_CORPUS names.
#include <fstream>

#include "fuzzer.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* const folder = std::getenv("ISOPOOL_FUZZ_CORPUS");
  if (folder == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : isopool::fuzz::seeds())
    std::ofstream(std::string(folder) + "/seed-" + std::to_string(count++), std::ios::binary) << seed;
  return 0;
}
