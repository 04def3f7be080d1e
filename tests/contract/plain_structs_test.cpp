#include <optional>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

struct Extent2d {
  double width, height;
};

struct Drawing {
  std::string title = "untitled";
  std::vector<Extent2d> shapes{{1, 1}};
  std::optional<int> layer = 1;
  int margins[2] = {};
  Counter edits{};  // has a serialize()
};

struct Retitle {
  std::string title;

  Drawing operator()(Drawing drawing) const {
    drawing.edits.increment();
    drawing.title = title;
    return drawing;
  }
};

CONTRACT_SUITE(PlainStructs, Executors);

TYPED_TEST(PlainStructs, AreArgumentsResultsAndTasks) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(1);
  const Drawing sent{.shapes = {{2, 3}, {4, 5}}, .layer = {}, .margins = {6, 7}, .edits = Counter::create()};
  const Drawing got = pool.submit(Retitle{"plan"}, sent).result();
  EXPECT_EQ(got.title, "plan");
  ASSERT_EQ(got.shapes.size(), 2U);
  EXPECT_EQ(got.shapes[1].height, 5);
  EXPECT_FALSE(got.layer);
  EXPECT_EQ(got.margins[1], 7);
  EXPECT_EQ(got.edits.value(), 1);
}

}  // namespace
}  // namespace isopool::test
