#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

namespace geometry {
int perimeter(int side) noexcept { return 4 * side; }
}  // namespace geometry
ISOPOOL_TASK(geometry::perimeter);

struct Cube {
  static int faces(int cubes) { return 6 * cubes; }
};
ISOPOOL_TASK(Cube::faces);

template <int Factor, int Offset>
int affine(int n) {
  return (Factor * n) + Offset;
}
ISOPOOL_TASK(affine<2, 1>);
ISOPOOL_TASK(affine<3, 0>);

int overloaded(int n) { return -n; }
int overloaded(int a, int b) { return a - b; }
ISOPOOL_TASK(static_cast<int (*)(int)>(overloaded));
ISOPOOL_TASK(static_cast<int (*)(int, int)>(overloaded));

// tasks.hpp has registered it already.
ISOPOOL_TASK(square);

struct Negate {
  int operator()(int n) const { return -n; }
};

struct Accumulate {
  int total = 0;
  int operator()(int n) { return total += n; }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & total;
  }
};

const int& first_prime() {
  static const int prime = 2;
  return prime;
}
ISOPOOL_TASK(first_prime);

CONTRACT_SUITE(TaskKinds, Executors);

TYPED_TEST(TaskKinds, QualifiedNameAndStaticMember) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(geometry::perimeter, 2).result(), 8);
  EXPECT_EQ(pool.submit(&Cube::faces, 2).result(), 12);
}

TYPED_TEST(TaskKinds, TemplateInstancesAndOverloadsAreToldApart) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(affine<2, 1>, 5).result(), 11);
  EXPECT_EQ(pool.submit(affine<3, 0>, 5).result(), 15);
  EXPECT_EQ(pool.submit(static_cast<int (*)(int)>(overloaded), 5).result(), -5);
  EXPECT_EQ(pool.submit(static_cast<int (*)(int, int)>(overloaded), 5, 3).result(), 2);
}

TYPED_TEST(TaskKinds, FunctionChosenAtRunTime) {
  TypeParam pool(1);
  for (int (*const task)(int) : {&square, &Cube::faces}) EXPECT_EQ(pool.submit(task, 5).result(), task(5));
}

TYPED_TEST(TaskKinds, LambdasWithoutCapturesNeedNoRegistration) {
  TypeParam pool(1);
  const Future<int> doubled = pool.submit([](int n) { return 2 * n; }, 5);
  const Future<int> tripled = pool.submit([](int n) { return 3 * n; }, 5);
  const Future<int> generic = pool.submit([](auto n) { return 4 * n; }, 5);
  EXPECT_EQ(results_of({doubled, tripled, generic}), std::vector({10, 15, 20}));
}

TYPED_TEST(TaskKinds, EmptyFunctionObject) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(Negate{}, 5).result(), -5);
}

TYPED_TEST(TaskKinds, FunctionObjectIsCopiedWithItsState) {
  TypeParam pool(1);
  Accumulate accumulate{.total = 10};
  EXPECT_EQ(pool.submit(accumulate, 1).result(), 11);
  EXPECT_EQ(pool.submit(accumulate, 2).result(), 12);
  EXPECT_EQ(accumulate.total, 10);
}

struct CountsUnlessConst {
  int calls = 0;
  int operator()(int /*item*/) { return ++calls; }
  int operator()(int /*item*/) const { return -1; }
};

TYPED_TEST(TaskKinds, MapUsesTheConstCallOfAnObjectThatHasBoth) {
  TypeParam pool(1);
  EXPECT_EQ(pool.map({.chunk_size = 4}, CountsUnlessConst(), numbers(8)).to_vector(), std::vector(8, -1));
  EXPECT_EQ(pool.submit(CountsUnlessConst(), 0).result(), 1);
}

// Each call returns a type of its own. `State` is the type of its one member.
template <class State>
struct ThreeCalls {
  [[no_unique_address]] State state{};
  char operator()(int /*item*/) & { return '&'; }
  int operator()(int /*item*/) && { return 1; }
  std::string operator()(int /*item*/) const& { return "const"; }
};
struct NoState {};
struct TwoCalls {
  int state = 0;
  char operator()(int /*item*/) & { return '&'; }
  int operator()(int /*item*/) && { return ++state; }
};

TYPED_TEST(TaskKinds, MapPrefersTheConstCallAndAllElseTheRvalueCall) {
  TypeParam pool(1);
  const auto expect_rule = [&](auto task) {
    EXPECT_EQ(pool.submit(task, 0).result(), 1);
    EXPECT_EQ(pool.map(task, numbers(2)).to_vector(), std::vector<std::string>(2, "const"));
  };
  expect_rule(ThreeCalls<int>());
  expect_rule(ThreeCalls<NoState>());
  EXPECT_EQ(pool.map({.chunk_size = 4}, TwoCalls(), numbers(8)).to_vector(), std::vector(8, 1));
}

TYPED_TEST(TaskKinds, ContinuationMayReturnAConstValueThatOnlyMoves) {
  using Box = std::unique_ptr<int>;
  TypeParam pool(1);
  // NOLINTNEXTLINE(*-const-return-type)
  const auto pass = [](Box box) -> const Box { return box; };
  EXPECT_EQ(*pool.submit([] { return std::make_unique<int>(7); }).then(pass).result(), 7);
}

TYPED_TEST(TaskKinds, ContinuationMayReturnAConstValueThatOnlyCopies) {
  struct Pinned {
    explicit Pinned(int given) : value(given) {}
    Pinned(const Pinned&) = default;
    Pinned(Pinned&&) = delete;
    int value;
  };
  TypeParam pool(1);
  // NOLINTNEXTLINE(*-const-return-type)
  const auto pin = [](int value) -> const Pinned { return Pinned(value); };
  const auto pinned = pool.submit([] { return 7; }).then(pin);
  EXPECT_EQ(pinned.result().value, 7);
}

// Its arguments are converted only in the call, since it has no one signature.
struct Identity {
  // NOLINTBEGIN(*-return-const-ref-from-parameter)
  const std::string& operator()(const std::string& text) const { return text; }
  const std::vector<int>& operator()(const std::vector<int>& list) const { return list; }
  [[nodiscard]] const std::string& of(const std::string& text) const { return (*this)(text); }
  // NOLINTEND(*-return-const-ref-from-parameter)
};

TYPED_TEST(TaskKinds, ReturnedReferenceMayBeToAConvertedArgument) {
  TypeParam pool(1);
  const char* const text = "a text that is too long to lie in place";
  EXPECT_EQ(pool.submit(Identity(), text).result(), text);
  Promise<const char*> promise;
  promise.set_result(text);
  EXPECT_EQ(promise.future().then(Identity()).result(), text);
  if constexpr (std::is_same_v<TypeParam, ThreadPoolExecutor>) {
    const Identity identity;
    EXPECT_EQ(pool.submit(&Identity::of, identity, text).result(), text);
    EXPECT_EQ(pool.submit(&Identity::of, &identity, text).result(), text);
    EXPECT_EQ(pool.submit(&Identity::of, std::cref(identity), text).result(), text);
  }
}

TYPED_TEST(TaskKinds, ReturnedReferenceIsCopied) {
  TypeParam pool(1);
  const Future<int> future = pool.submit(first_prime);
  EXPECT_EQ(future.result(), 2);
}

}  // namespace
}  // namespace isopool::test
