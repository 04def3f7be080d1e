#pragma once

#include <random>

#include "kit/fault_test.hpp"

namespace faults {

// ISOPOOL_STRESS=long asks for the long form.
bool is_long_run();
int brief_or_long(int brief, int full);

// A seeded source of choices. The seed fixes the choices, not the scheduling that they meet.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  // From 0 to `bound` - 1.
  int below(int bound) { return std::uniform_int_distribution(0, bound - 1)(engine_); }
  unsigned next() { return static_cast<unsigned>(engine_()); }

 private:
  std::mt19937 engine_;
};

// Prints its seed, which ISOPOOL_STRESS_SEED sets.
class StressTest : public FaultTest {
 protected:
  StressTest();
  Dice& dice() { return dice_; }

 private:
  Dice dice_;
};

}  // namespace faults
