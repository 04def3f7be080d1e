// Another file has private types with the same names as these. Under Clang their type_infos compare equal.
#include <gtest/gtest.h>

#include <isopool/isopool.hpp>

#include "support/checks.hpp"
#include "unit/private_types_twin.hpp"

namespace {

struct ParseError {
  long line = 0;
  long column = 0;
};
struct SyntaxError : ParseError {};
struct Unregistered {
  long codes[8]{};
};
struct Scaled {
  Scaled() = default;
  Scaled(long number) : value(10 * number) {}  // NOLINT(*-explicit-*)
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
  long value = 0;
};

}  // namespace

ISOPOOL_EXCEPTION(ParseError);
ISOPOOL_EXCEPTION(Unregistered);

namespace {

using isopool::test::caught_as;

TEST(PrivateTypes, EachFilesExceptionArrivesWithItsOwnMembers) {
  isopool::ProcessPoolExecutor pool(1);
  const auto exact = pool.submit([] { throw ParseError{3, 14}; });
  EXPECT_EQ(caught_as<ParseError>(exact.exception()).column, 14);
  const auto derived = pool.submit([] { throw SyntaxError{{3, 15}}; });
  EXPECT_EQ(caught_as<ParseError>(derived.exception()).column, 15);
  EXPECT_EQ(twin::offset_of_parse_error(pool, 92), 92);
}

TEST(PrivateTypes, AnExceptionIsNotTakenForAnotherFilesRegisteredOne) {
  isopool::ProcessPoolExecutor pool(1);
  const auto future = pool.submit([] { twin::throw_unregistered(); });
  try {
    future.result();
    FAIL();
  } catch (const Unregistered&) {
    FAIL();
  } catch (const isopool::RemoteException& error) {
    EXPECT_TRUE(isopool::test::contains(error.type_name(), "Unregistered"));
  }
}

TEST(PrivateTypes, ABroadcastIsConvertedToEachFilesOwnType) {
  isopool::ProcessPoolExecutor pool(1);
  const auto number = isopool::broadcast(7L);
  EXPECT_EQ(twin::read_scaled(pool, number), 14);
  EXPECT_EQ(pool.submit([](const Scaled& scaled) { return scaled.value; }, number).result(), 70);
}

}  // namespace
