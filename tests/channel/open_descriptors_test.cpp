#include <fcntl.h>
#include <gtest/gtest.h>

#include <vector>

#include "os/descriptor.hpp"
#include "os/proc.hpp"

namespace isopool::os {
namespace {

TEST(OpenDescriptors, AreListedAcrossGapsOfAnySize) {
  const Descriptor source = open_stand_in();
  std::vector<Descriptor> copies;
  for (const int number : {100, 101, 103, 106, 107, 999, 1000})
    copies.push_back(Descriptor::adopt(::fcntl(source.get(), F_DUPFD_CLOEXEC, number), "copy a descriptor"));

  std::vector<int> expected;
  for (int number = 0; number <= copies.back().get(); ++number) {
    if (::fcntl(number, F_GETFD) >= 0) expected.push_back(number);
  }
  std::vector<int> listed = open_descriptors();
  std::erase_if(listed, [&](int number) { return number > copies.back().get(); });  // inherited ones
  EXPECT_EQ(listed, expected);
}

}  // namespace
}  // namespace isopool::os
