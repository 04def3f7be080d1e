#include "future/remedy.hpp"

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "fakes.hpp"

namespace isopool::detail {
namespace {

class Remedies : public testing::Test {
 protected:
  using Kind = Remedy::Kind;
  using Purpose = UserWait::Purpose;

  // Returns the kind, and the index of the wait that is to carry it out.
  std::optional<std::pair<Kind, std::size_t>> choose(const std::vector<UserWait>& waits,
                                                     const WatchedPool::Stall& stall,
                                                     bool has_other_waits = false) {
    const std::optional<Remedy> remedy =
        choose_remedy(waits, std::array{StalledPool{&own.scheduler.relief, stall}}, has_other_waits);
    return remedy ? std::optional(std::pair(remedy->kind, remedy->wait)) : std::nullopt;
  }
  static std::pair<Kind, std::size_t> by(std::size_t wait, Kind kind) { return {kind, wait}; }

  FakePool own;
  FakePool other;
  const UserWait bystander{.thread = {}};
  const UserWait reader{};
  const UserWait task{.thread = {}, .is_in_user_code = true};
  const UserWait shutdown{.purpose = Purpose::shutdown, .pool = &own.scheduler.relief, .thread = {}};
  const std::vector<WatchedPool::FullStream> streams{{std::this_thread::get_id()}};
};

TEST_F(Remedies, ProgressComesBeforeAnyLoss) {
  const WatchedPool::Stall stall{.streams = streams, .can_add_spare = true};
  EXPECT_EQ(choose({reader, {.has_own_work = true}, shutdown}, stall), by(1, Kind::run_own_work));
  EXPECT_EQ(choose({reader, shutdown}, stall), by(0, Kind::add_spare));
  EXPECT_EQ(choose({shutdown}, stall, /*has_other_waits=*/true), by(0, Kind::add_spare));
}

TEST_F(Remedies, AShutdownCutsOnlyItsOwnPoolsStreams) {
  EXPECT_EQ(choose({shutdown}, {.streams = streams, .can_add_spare = true}), by(0, Kind::cut_streams));
  EXPECT_EQ(choose({reader, {.purpose = Purpose::exit}}, {.streams = streams}), by(1, Kind::cut_streams));
  EXPECT_EQ(choose({{.purpose = Purpose::shutdown, .pool = &other.scheduler.relief}}, {.streams = streams}),
            by(0, Kind::report));
  EXPECT_EQ(choose({{.purpose = Purpose::shutdown, .has_reported = true}}, {.streams = streams}),
            std::nullopt);
}

TEST_F(Remedies, TheWaitThatFailsIsTheLikeliestCause) {
  EXPECT_EQ(choose({reader, task, bystander}, {.streams = streams}), by(0, Kind::fail_wait));
  EXPECT_EQ(choose({reader, task, bystander}, {}), by(1, Kind::fail_wait));
  EXPECT_EQ(choose({reader, bystander}, {}), by(1, Kind::fail_wait));
}

TEST_F(Remedies, TasksThatAwaitAPromiseFailLastUnlessThePoolIsAbandoned) {
  const WatchedPool::Stall stall{.awaits_inputs = true, .awaits_promise = true};
  EXPECT_EQ(choose({shutdown, bystander}, stall), by(1, Kind::fail_wait));
  EXPECT_EQ(choose({shutdown}, stall), by(0, Kind::fail_awaiting));
  EXPECT_EQ(choose({{.purpose = Purpose::abandoning, .pool = shutdown.pool}, bystander}, stall),
            by(0, Kind::abandon_promises));
}

}  // namespace
}  // namespace isopool::detail
