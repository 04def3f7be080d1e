#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "os/cpu_count.hpp"
#include "support/odd_locale.hpp"
#include "support/scratch.hpp"

namespace isopool::os {
namespace {

// A made-up file system with a process in the group /outer/inner.
class CpuQuota : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }
  void mount_version_2(const std::string& top = "/") const {
    write("proc/self/cgroup", "0::/outer/inner\n");
    write("proc/self/mountinfo", "30 20 0:26 " + top + " /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  }
  [[nodiscard]] std::optional<int> quota() const { return cgroup_cpu_quota(root_); }

 private:
  std::filesystem::path root_ = test::scratch_path();
};

TEST_F(CpuQuota, IsRoundedUpToAtLeastOne) {
  mount_version_2();
  for (const auto& [text, cpus] :
       {std::pair{"250000 100000\n", 3}, {"200000 100000\n", 2}, {"1000 100000\n", 1}}) {
    write("cg/outer/inner/cpu.max", text);
    EXPECT_EQ(quota(), cpus) << text;
  }
}

TEST_F(CpuQuota, DoesNotDependOnTheGlobalLocale) {
  const test::OddLocale locale;
  mount_version_2();
  write("cg/outer/inner/cpu.max", "200000 100000\n");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CpuQuota, IsAbsentWhereTheFileIsMissingEmptyOrMax) {
  EXPECT_EQ(quota(), std::nullopt);
  mount_version_2();
  EXPECT_EQ(quota(), std::nullopt);
  for (const char* text : {"", "max 100000\n", "100000 0\n"}) {
    write("cg/outer/inner/cpu.max", text);
    EXPECT_EQ(quota(), std::nullopt) << text;
  }
}

TEST_F(CpuQuota, IsTheTightestOfTheNestedGroups) {
  mount_version_2();
  write("cg/outer/cpu.max", "200000 100000\n");
  write("cg/outer/inner/cpu.max", "800000 100000\n");
  write("cg/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CpuQuota, IsFoundInAContainerThatMountsItsOwnGroup) {
  mount_version_2("/outer/inner");
  write("cg/cpu.max", "400000 100000\n");
  EXPECT_EQ(quota(), 4);
}

TEST_F(CpuQuota, IsReadFromVersion1) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/outer/inner\n");
  write("proc/self/mountinfo", "31 20 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("cg/cpu/outer/cpu.cfs_quota_us", "-1\n");
  write("cg/cpu/outer/cpu.cfs_period_us", "100000\n");
  write("cg/cpu/outer/inner/cpu.cfs_quota_us", "150000\n");
  write("cg/cpu/outer/inner/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), 2);
}

}  // namespace
}  // namespace isopool::os
