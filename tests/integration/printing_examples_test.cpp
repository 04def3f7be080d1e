#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "integration/subprocess.hpp"

namespace isopool::test {
namespace {

TEST(Primes, PrintsEachAnswer) {
  Example primes("primes");
  EXPECT_THAT(primes.read_lines(),
              testing::UnorderedElementsAre("999999999999989 is prime", "99999999999973 is prime",
                                            "99999640000243 is not prime", "1000000000001 is not prime"));
  EXPECT_EQ(primes.wait_for_status(), 0);
}

TEST(OwnTypes, StructAndExceptionCross) {
  Example own_types("own_types");
  EXPECT_THAT(own_types.read_lines(),
              testing::ElementsAre("the shop paid 30 and has 70", "the shop cannot pay 500: 430 short",
                                   "the shop paid 45 and has 25"));
  EXPECT_EQ(own_types.wait_for_status(), 0);
}

TEST(MonteCarlo, MatchesTheoryWithAnyNumberOfWorkers) {
  Example alone("monte_carlo", {"1"});
  Example three("monte_carlo", {"3"});
  const std::vector<std::string> table = alone.read_lines();
  EXPECT_EQ(three.read_lines(), table);
  EXPECT_EQ(alone.wait_for_status(), 0);
  EXPECT_EQ(three.wait_for_status(), 0);

  ASSERT_EQ(table.size(), 9U);
  double leverage = 0;
  double mean_wealth = 0;
  std::istringstream(table[2]) >> leverage >> mean_wealth;
  EXPECT_EQ(leverage, 1);
  EXPECT_NEAR(mean_wealth, 1.0785, 0.015);  // 1.0003 to the power of 252, within four standard errors.
}

}  // namespace
}  // namespace isopool::test
