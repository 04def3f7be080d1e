// Runs a fuzzer without libFuzzer: on the files that are named, or else on its seeds and on changed copies of
// them, which are the same in every run.
#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <random>
#include <span>
#include <sstream>

#include "fuzzer.hpp"

namespace {

/// A fuzzer whose inputs take long has fewer.
int changed_inputs() {
  const char* const chosen = std::getenv("ISOPOOL_FUZZ_INPUTS");
  return chosen != nullptr ? std::stoi(chosen) : 5000;
}

void try_input(const std::string& input) {
  // A block of just that size lets AddressSanitizer see a read past its end.
  const std::vector<std::uint8_t> bytes(input.begin(), input.end());
  LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
}

void change(std::string& input, std::mt19937_64& random) {
  const std::size_t place = random() % (input.size() + 1);
  const std::size_t left = input.size() - place;
  switch (random() % 6) {
    case 0:
      input.erase(place, 1 + random() % 16);
      break;
    case 1:
      for (auto count = 1 + random() % 64; count != 0; --count)
        input.insert(place, 1, static_cast<char>(random()));
      break;
    case 2:
      input.insert(place, input.substr(place, random() % 256));
      break;
    case 3: {
      // Counts and offsets go wrong near powers of two.
      const std::uint64_t power = std::uint64_t{1} << random() % 64;
      const std::array<std::uint64_t, 4> words{0, power, power - 1, 0 - power};
      std::memcpy(input.data() + place, &words[random() % words.size()], std::min(left, sizeof power));
      break;
    }
    case 4:
      if (left != 0) input[place] = static_cast<char>(random() % 8);
      break;
    default:
      if (left != 0) input[place] = static_cast<char>(random());
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argv + argc)) {
    const std::ifstream file(path, std::ios::binary);
    isopool::fuzz::require(file.is_open(), "the input file can be read");
    std::ostringstream content;
    content << file.rdbuf();
    try_input(content.str());
  }
  if (argc > 1) return 0;

  std::vector<std::string> seeds = isopool::fuzz::seeds();
  seeds.emplace_back();
  std::ranges::for_each(seeds, try_input);
  std::mt19937_64 random(1);  // every run is to be the same
  for (int left = changed_inputs(); left > 0; --left) {
    std::string input = seeds[random() % seeds.size()];
    for (auto changes = 1 + random() % 4; changes != 0; --changes) change(input, random);
    try_input(input);
  }
}
