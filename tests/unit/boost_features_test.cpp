#include <gtest/gtest.h>

#include <isopool/isopool.hpp>
#include <memory>
#include <utility>
#include <vector>

#include "unit/boost_types.hpp"

BOOST_CLASS_EXPORT_IMPLEMENT(user::Square)

namespace isopool::test {
namespace {

template <class T>
struct Echo {
  T operator()(T value) const { return value; }
};

template <class T>
T there_and_back(T value) {
  return ProcessPoolExecutor(1).submit(Echo<T>(), std::move(value)).take();
}

TEST(BoostFeatures, PrivateSplitMembersGetTheClassVersion) {
  EXPECT_EQ(there_and_back(user::Cached("text")).describe(), "text v3");
}

TEST(BoostFeatures, ExportedClassCrossesThroughAPointerToItsBase) {
  auto square = std::make_unique<user::Square>();
  square->id = 7;
  square->side = 3;
  const auto shape = there_and_back<std::unique_ptr<user::Shape>>(std::move(square));
  EXPECT_EQ(shape->id, 7);
  EXPECT_EQ(shape->area(), 9);
}

TEST(BoostFeatures, UnexportedClassIsASerializationErrorNotASlice) {
  struct Unexported : user::Square {};
  EXPECT_THROW(there_and_back<std::unique_ptr<user::Shape>>(std::make_unique<Unexported>()),
               SerializationError);
}

TEST(BoostFeatures, PointerGraphKeepsItsSharingAndCyclesInEveryMessage) {
  ProcessPoolExecutor pool(1);
  const auto root = std::make_shared<user::Node>();
  root->left = root->right = std::make_shared<user::Node>();
  root->left->parent = root;
  // The addresses stay the same, so an archive that remembered them would leave the new values out.
  for (int round = 1; round <= 3; ++round) {
    root->left->value = round;
    const auto copy = pool.submit(Echo<std::shared_ptr<user::Node>>(), root).result();
    EXPECT_EQ(copy->left->value, round);
    EXPECT_TRUE(copy->left != root->left && copy->left == copy->right);
    EXPECT_TRUE(copy->left->parent.lock() == copy);
  }
}

TEST(BoostFeatures, TrackedTypeByValueKeepsEachElementsOwnValue) {
  std::vector<user::Node> nodes(3);
  for (int i = 0; i < 3; ++i) nodes[static_cast<std::size_t>(i)].value = i + 1;
  std::vector<int> values;
  for (const user::Node& node : there_and_back(nodes)) values.push_back(node.value);
  EXPECT_EQ(values, std::vector({1, 2, 3}));
}

TEST(BoostFeatures, TypeWithoutADefaultConstructorUsesItsConstructData) {
  user::Ticket ticket(42);
  ticket.holder = "bearer";
  const user::Ticket alone = there_and_back(ticket);
  EXPECT_EQ(alone.number, 42);
  EXPECT_EQ(alone.holder, "bearer");
  EXPECT_EQ(there_and_back(std::vector{user::Ticket(1), ticket}).at(1).number, 42);
}

TEST(BoostFeatures, FreeSerializeDecidesWhatCrosses) {
  const user::Session session =
      there_and_back(std::vector{user::Session{.user_id = 5, .local_handle = 9}}).at(0);
  EXPECT_EQ(session.user_id, 5);
  EXPECT_EQ(session.local_handle, -1);
}

TEST(BoostFeatures, BitwiseSerializableTypeNeedsNoSerialize) {
  const std::pair<user::Pixel, std::vector<user::Pixel>> image{{1, 0.5}, {{2, 0.25}, {255, -1}}};
  EXPECT_TRUE(there_and_back(image) == image);
}

}  // namespace
}  // namespace isopool::test
