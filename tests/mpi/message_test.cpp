#include "mpi/message.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "isopool/errors.hpp"

namespace isopool::detail::mpi {
namespace {

ResultRow sent(const ResultRow& row, ItemIndex most) {
  Message message;
  message.put_row(row);
  return MessageReader(message, nullptr).get_row(most);
}

TEST(ResultRows, ArriveWithoutTheSpaceBetweenTheirValues) {
  std::array<std::byte, 80> source{};
  for (std::size_t i = 0; i != source.size(); ++i) source[i] = static_cast<std::byte>(i);
  for (std::size_t size = 0; size <= 8; ++size) {
    const ValueRow values{{source.data(), size}, 8, 10};
    const ResultRow row = sent(ResultRow::copy_of(values), 10);
    ASSERT_EQ(row.count, 10U);
    ASSERT_EQ(row.values.size(), 10 * size);
    for (ItemIndex i = 0; i != row.count; ++i) EXPECT_TRUE(std::ranges::equal(row.view()[i], values[i]));
  }
}

TEST(ResultRows, AreRefusedUnlessTheyFitTheirItems) {
  const auto of_12_bytes = [](ItemIndex count) {
    return ResultRow{{std::array<std::byte, 12>{}, {}}, count};
  };
  EXPECT_EQ(sent(of_12_bytes(4), 4).view().first.size(), 3U);
  EXPECT_THROW(sent(of_12_bytes(4), 3), SerializationError);
  EXPECT_THROW(sent(of_12_bytes(5), 5), SerializationError);
  EXPECT_THROW(sent(of_12_bytes(0), 5), SerializationError);
}

}  // namespace
}  // namespace isopool::detail::mpi
