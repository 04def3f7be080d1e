#include <isopool/std_serialization.hpp>

#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <boost/serialization/variant.hpp>  // It must not clash with ours.
#include <boost/serialization/vector.hpp>

#include <isopool/isopool.hpp>

namespace isopool::test {
namespace {

struct Job {
  std::optional<std::string> note;
  std::variant<std::monostate, int, std::string, long> choice;
  std::tuple<int, std::tuple<>, std::optional<double>> mixed;
  std::chrono::duration<double, std::milli> budget{};
  std::chrono::system_clock::time_point to_run;
  std::vector<std::optional<std::filesystem::path>> paths;

  bool operator==(const Job&) const = default;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & note & choice & mixed & budget & to_run & paths;
  }
};

Job filled_job() {
  Job job;
  job.note = std::string("a\0b", 3);
  job.choice.emplace<3>(-5);
  job.mixed = {7, {}, 0.25};
  job.budget = std::chrono::microseconds(1500);
  job.to_run = std::chrono::system_clock::time_point::max();
  job.paths = {"/with space/\xff", std::nullopt, ""};
  return job;
}

TEST(StdSerialization, MembersCrossToAWorkerAndBack) {
  ProcessPoolExecutor pool(1);
  for (const Job& job : {Job(), filled_job()}) {
    EXPECT_EQ(pool.submit([](const Job& received) { return received; }, job).result(), job);
  }
}

TEST(StdSerialization, LoadingReplacesWhatWasThere) {
  std::stringstream bytes;
  const Job empty;
  boost::archive::binary_oarchive(bytes) << empty;
  Job loaded = filled_job();
  boost::archive::binary_iarchive(bytes) >> loaded;
  EXPECT_EQ(loaded, empty);
}

}  // namespace
}  // namespace isopool::test
