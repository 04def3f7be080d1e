// What the parent of a sandboxed pool does about a worker that breaks the protocol.
#include <gmock/gmock.h>

#include <cerrno>
#include <deque>

#include "heap/descriptor_extent.hpp"
#include "isopool/errors.hpp"
#include "parts/sandboxed_pool.hpp"

namespace isopool::detail {
namespace {

using namespace std::chrono_literals;

template <class Error>
bool has_failed_with(const FakeJob& job) {
  try {
    if (job.errors[0]) std::rethrow_exception(job.errors[0]);
  } catch (const Error&) {
    return true;
  } catch (...) {  // NOLINT(*-empty-catch): it is another
  }
  return false;
}

class Liar : public testing::Test {
 protected:
  FakeJob& job(const TaskTerms& terms = {}, Payload arguments = {}) {
    FakeJob& made = jobs.emplace_back();
    made.payload = std::move(arguments);
    if (terms != default_terms) set_terms(made, terms);
    return made;
  }
  FakeJob& submit(const TaskTerms& terms = {}, Payload arguments = {}) {
    pool.submit(job(terms, std::move(arguments)));
    return jobs.back();
  }
  /// Has the liar finish enough calls to be given several at once. The other worker is busy meanwhile.
  void earn_depth() {
    submit();
    submit();
    for (int i = 0; i != 8; ++i) {
      ASSERT_TRUE(liar.take());
      liar.publish(FrameKind::value, i);
      pool.collect();
      if (i != 7) submit();
    }
  }
  void call_host(const FakeHostFunction& function, HostCall::Kind kind) {
    liar.publish(FrameKind::host_call, HostCallTrailer{function.name(), static_cast<std::uint32_t>(kind), 0});
    pool.collect();
  }
  [[nodiscard]] KillReason kill_reason() const { return liar.process->kill_reason; }

  std::deque<FakeJob> jobs;
  SandboxedPool pool;
  LyingWorker& liar = pool.workers.front();
  LyingWorker& other = pool.workers.back();
};

TEST_F(Liar, SeesOnlyItsOwnCalls) {
  submit({}, arguments_with("the first text"));
  submit({}, arguments_with("the second text" + std::string(200, '.')));
  EXPECT_TRUE(liar.can_see("the first text"));
  EXPECT_FALSE(liar.can_see("the second text"));
  EXPECT_TRUE(other.can_see("the second text"));
  EXPECT_FALSE(other.can_see("the first text"));
}

TEST_F(Liar, CannotAnswerTheCallOfAnother) {
  const FakeJob& own = submit();
  const FakeJob& others = submit();
  liar.publish(FrameKind::value, 1);
  liar.publish(FrameKind::value, 666);
  pool.collect();
  EXPECT_EQ(own.endings + others.endings, "s.");
  EXPECT_EQ(kill_reason(), KillReason::damaged);
  other.publish(FrameKind::value, 2);
  pool.collect();
  EXPECT_EQ(others.values[0], 2);
}

TEST_F(Liar, CannotAnswerOutOfTurn) {
  earn_depth();
  const FakeJob& first = submit();
  const FakeJob& second = submit();
  ASSERT_EQ(liar.process->dispatcher->calls.open(), 2U);
  liar.ticket += 2;
  liar.publish(FrameKind::value, 1);
  pool.collect();
  EXPECT_EQ(kill_reason(), KillReason::damaged);
  EXPECT_EQ(first.endings + second.endings, "..");
}

TEST_F(Liar, CannotAnswerACancelledCall) {
  FakeJob& cancelled = submit();
  ASSERT_TRUE(pool.scheduler.interrupt(cancelled, Interruption::cancel));
  liar.publish(FrameKind::value, 1);
  pool.collect();
  EXPECT_EQ(cancelled.endings, "c");
  EXPECT_EQ(cancelled.publications, 1);
}

TEST_F(Liar, CallsBehindALongOneAreTakenBack) {
  earn_depth();
  submit();
  const FakeJob& waiting = submit();
  other.publish(FrameKind::value, 0);
  for (int ticks = 1; ticks != 4; ++ticks) pool.look_at(Clock::now() + ticks * 1s);
  other.ticket = 1;
  other.publish(FrameKind::value, 7);
  pool.collect();
  EXPECT_EQ(waiting.values[0], 7);
}

TEST_F(Liar, IsKilledAtTheTimeoutWhateverItSays) {
  const FakeJob& timed = submit({.timeout = 1h, .retries = 3});
  // It has not claimed the call, starts it next year, and is still loading.
  liar.publish(FrameKind::started, ItemMark{Clock::now() + 365 * 24h});
  liar.publish(FrameKind::loading, LoadTime{LoadTime::unfinished});
  liar.say(RunState(RunState::Phase::completed, 0));
  pool.look_at(Clock::now() + 59min);
  EXPECT_EQ(kill_reason(), KillReason::none);
  pool.look_at(Clock::now() + 1h + 1s);
  EXPECT_EQ(kill_reason(), KillReason::task_timeout);
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<TaskTimeout>(timed));
}

TEST_F(Liar, ThatSaysNothingIsKilledAtTheTimeout) {
  const FakeJob& timed = submit({.timeout = 1h});
  pool.look_at(Clock::now() + 1h + 1s);
  ASSERT_EQ(kill_reason(), KillReason::task_timeout);
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<TaskTimeout>(timed));
}

TEST_F(Liar, IsNotKilledAtTheLimitOfATaskThatItHasFinished) {
  earn_depth();
  submit({.timeout = 1h});
  submit();
  liar.take();
  liar.publish(FrameKind::value, 1);
  liar.take();
  pool.look_at(Clock::now() + 1h + 1s);
  EXPECT_EQ(kill_reason(), KillReason::none);
}

TEST_F(Liar, CannotGiveBackWhatHasTimedOut) {
  const FakeJob& timed = submit({.timeout = 1h});
  pool.look_at(Clock::now() + 1h + 1s);
  liar.publish({FrameKind::returned, 0});
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<TaskTimeout>(timed));
}

TEST_F(Liar, ThatHidesItsClaimFromAKillIsReplaced) {
  FakeJob& killed = submit();
  ASSERT_TRUE(pool.scheduler.interrupt(killed, Interruption::kill));
  pool.look_at(Clock::now() + Supervisor::exit_limit + 1s);
  EXPECT_EQ(kill_reason(), KillReason::exit_timeout);
}

TEST_F(Liar, CannotPassItsTimeoutOnToLaterCalls) {
  earn_depth();
  const FakeJob& timed = submit({.timeout = 1h});
  const FakeJob& later = submit();
  ASSERT_TRUE(liar.take() && liar.take());
  pool.look_at(Clock::now() + 1h + 1s);
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<TaskTimeout>(timed));
  EXPECT_TRUE(has_failed_with<SandboxViolation>(later));
}

TEST(PostPacer, TheParentCountsAsTheWorkerDoes) {
  PostPacer worker;
  PostPacer parent;
  const auto agree_on = [&](std::uint64_t function, std::size_t bytes) {
    if (!worker.must_wait(function, bytes)) return !parent.must_wait(function, bytes);
    parent.note_wait(function);
    return true;
  };
  for (std::uint64_t function = 0; function != 1025; ++function)
    ASSERT_TRUE(agree_on(function, function == 1 ? 2'000'000 : 600'000));
  worker.end_item();
  parent.end_item();
  EXPECT_TRUE(agree_on(0, 600'000));
}

TEST_F(Liar, CannotStartAnItemAgain) {
  submit({.timeout = 1h});
  liar.publish(FrameKind::started, ItemMark{Clock::now()});
  liar.publish(FrameKind::started, ItemMark{Clock::now()});
  pool.collect();
  EXPECT_EQ(kill_reason(), KillReason::damaged);
}

TEST_F(Liar, CannotEscapeAKill) {
  FakeJob& killed = submit();
  ASSERT_TRUE(liar.take());
  liar.say(RunState(RunState::Phase::idle));
  pool.scheduler.interrupt(killed, Interruption::kill);
  pool.look_at(Clock::now() + 1s);
  ASSERT_EQ(kill_reason(), KillReason::cancelled);
  pool.end(liar);
  EXPECT_EQ(killed.endings, "c");
}

TEST_F(Liar, CannotAnswerAfterAKillHasBeenPromised) {
  FakeJob& killed = submit();
  ASSERT_TRUE(liar.take());
  liar.say(RunState(RunState::Phase::running, 0));
  ASSERT_TRUE(pool.scheduler.interrupt(killed, Interruption::kill));
  liar.publish(FrameKind::value, 1);
  pool.end(liar);
  EXPECT_EQ(killed.endings, "c");
}

TEST_F(Liar, CannotKeepACallWhileItExits) {
  const FakeJob& kept = submit({.retries = 3});
  ASSERT_TRUE(liar.take());
  liar.publish({FrameKind::exiting});
  pool.collect();
  ASSERT_EQ(kill_reason(), KillReason::damaged);
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<SandboxViolation>(kept));
}

TEST_F(Liar, CannotGiveACallBackForEver) {
  const FakeJob& refused = submit();
  int refusals = 0;
  for (; refused.endings == "." && refusals != 100; ++refusals) {
    ASSERT_TRUE(liar.take());
    liar.publish({FrameKind::returned, liar.ticket});
    pool.collect();
  }
  EXPECT_EQ(refusals, 7);
  EXPECT_TRUE(has_failed_with<SandboxViolation>(refused));
}

TEST(Liars, CannotDieOfOneCallForEverWithoutClaimingIt) {
  FakeJob deadly;
  SandboxedPool pool(1);
  pool.submit(deadly);
  int deaths = 0;
  for (; deadly.endings == "." && deaths != 100; ++deaths) {
    pool.end(pool.workers.back());
    pool.start_workers();
  }
  EXPECT_EQ(deaths, 6);
  EXPECT_TRUE(has_failed_with<SandboxViolation>(deadly));
}

TEST(Liars, SeeNoMoreTasksThanMaxTasksPerWorker) {
  ChunkSizer sizer(10);
  FakeJob batch(10, &sizer);
  SandboxedPool pool(1, 3);
  LyingWorker& liar = pool.workers.back();
  pool.submit(batch);
  ASSERT_TRUE(liar.take());
  EXPECT_EQ(DecodedCall(liar.record).header.count, 3U);
  for (int item = 0; item != 3; ++item) liar.publish(FrameKind::value, item);
  pool.collect();
  EXPECT_FALSE(liar.take());
  EXPECT_EQ(batch.endings, "sss.......");
  pool.look_at(Clock::now() + Supervisor::exit_limit + 1s);
  EXPECT_EQ(liar.process->kill_reason, KillReason::exit_timeout);
}

TEST_F(Liar, GetsCopiesOnlyOfWhatItsCallNames) {
  const std::shared_ptr<Extent> own = array_with("its own array");
  const std::shared_ptr<Extent> others = array_with("the array of another");
  submit({}, arguments_with("", {own}));
  submit({}, arguments_with("", {others}));
  for (const auto kind : {Request::Kind::copy_in, Request::Kind::hold_array, Request::Kind::watch_array})
    EXPECT_EQ(pool.answer_to(liar, {kind, others->region}).error, ENOENT);
  EXPECT_EQ(pool.answer_to(liar, {Request::Kind::copy_in, own->region}).error, 0);
  EXPECT_TRUE(liar.can_see("its own array"));
  EXPECT_FALSE(liar.can_see("the array of another"));

  liar.publish(FrameKind::value, 1);
  EXPECT_EQ(pool.answer_to(liar, {Request::Kind::copy_in, own->region}).error, ENOENT);
}

TEST_F(Liar, GetsNoneOfWhatReusedScratchHeldBefore) {
  static_cast<void>(arguments_with(std::string(100'000, '.') + "an earlier argument"));
  const FakeJob& large = submit({}, arguments_with(std::string(90'000, '-') + "its own argument"));
  const Bytes scratch{large.payload.extent()->map(false), large.payload.extent()->region.size};
  ASSERT_THAT(std::string(reinterpret_cast<const char*>(scratch.data()), scratch.size()),
              testing::HasSubstr("an earlier argument"));
  EXPECT_EQ(pool.answer_to(liar, {Request::Kind::copy_in, large.payload.extent()->region}).error, 0);
  EXPECT_TRUE(liar.can_see("its own argument"));
  EXPECT_FALSE(liar.can_see("an earlier argument"));
}

TEST_F(Liar, CannotReturnAnArrayOfTheProgram) {
  const std::shared_ptr<Extent> array = array_with("secret");
  const FakeJob& thief = submit();
  ASSERT_TRUE(liar.take());
  std::vector<Word> record;
  encode_payload(arguments_with("", {array}), record);
  liar.publish({FrameKind::value_record, 0, std::as_bytes(std::span(record))});
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<SandboxViolation>(thief));
}

TEST_F(Liar, GetsNoMoreMemoryThanItsWindow) {
  const Request half{Request::Kind::allocate_array, {0, SandboxedPool::window_size / 2}};
  EXPECT_EQ(pool.answer_to(liar, half).error, 0);
  EXPECT_EQ(pool.answer_to(liar, half).error, 0);
  EXPECT_EQ(pool.answer_to(liar, half).error, ENOMEM);
  EXPECT_EQ(pool.answer_to(other, {Request::Kind::allocate_scratch, {0, UINT64_MAX}}).error, ENOMEM);
}

TEST_F(Liar, GetsOnlyTheDescriptorsOfItsCall) {
  const std::shared_ptr<Extent> own = DescriptorExtent::adopt(ParentMailbox::create_file());
  const std::shared_ptr<Extent> others = DescriptorExtent::adopt(ParentMailbox::create_file());
  submit({}, arguments_with("", {own}));
  submit({}, arguments_with("", {others}));
  EXPECT_EQ(liar.process->link.find_granted(own->region.offset, Use::descriptor), own);
  EXPECT_EQ(liar.process->link.find_granted(others->region.offset, Use::descriptor), nullptr);
}

TEST_F(Liar, CallsOnlyTheHostFunctionsOfItsCall) {
  const auto own = FakeHostFunction::create();
  const auto others = FakeHostFunction::create();
  submit({}, arguments_with("", {own}));
  submit({}, arguments_with("", {others}));
  call_host(*own, HostCall::Kind::post);
  call_host(*others, HostCall::Kind::post);
  EXPECT_EQ(own->calls.size(), 1U);
  EXPECT_EQ(others->calls.size(), 0U);
  EXPECT_EQ(kill_reason(), KillReason::damaged);
}

TEST_F(Liar, CannotPostWithoutEverWaiting) {
  const auto function = FakeHostFunction::create();
  submit({}, arguments_with("", {function}));
  for (int posts = 0; posts != 5000; ++posts) call_host(*function, HostCall::Kind::post);
  EXPECT_EQ(function->calls.size(), 2047U);
  EXPECT_EQ(kill_reason(), KillReason::damaged);
}

TEST_F(Liar, CannotGoOnBeforeAReply) {
  const auto function = FakeHostFunction::create();
  submit({}, arguments_with("", {function}));
  call_host(*function, HostCall::Kind::paced_post);
  call_host(*function, HostCall::Kind::paced_post);
  EXPECT_EQ(function->calls.size(), 1U);
  EXPECT_EQ(kill_reason(), KillReason::damaged);
}

TEST_F(Liar, CannotEmitBeyondTheRoomOfItsStream) {
  const auto sink = std::make_shared<FakeSink>();
  FakeJob& stream = job();
  extras_for(stream).stream = sink;
  stream.extras->flow = {.values = 3, .bytes = 1000};
  pool.submit(stream);
  for (int value = 0; value != 10; ++value) liar.publish(FrameKind::emitted, value);
  pool.collect();
  EXPECT_EQ(sink->values, 3U);
  pool.end(liar);
  EXPECT_TRUE(has_failed_with<SandboxViolation>(stream));
}

TEST_F(Liar, CannotSendALargeValueAsASmallOne) {
  const auto function = FakeHostFunction::create();
  submit({}, arguments_with("", {function}));
  const FakeJob& answered = submit();
  std::vector<Word> words(words_for(inline_limit) + 1);
  other.publish({FrameKind::value, 0, std::as_bytes(std::span(words))});
  words.insert(words.end(), {function->name(), 0});
  liar.publish({FrameKind::host_call, 0, std::as_bytes(std::span(words))});
  pool.collect();
  EXPECT_EQ(function->calls.size(), 0U);
  EXPECT_EQ(answered.endings, ".");
}

TEST_F(Liar, CannotRepeatWhatItSaysOfAStream) {
  for (LyingWorker* const worker : {&liar, &other}) {
    FakeJob& stream = job();
    extras_for(stream).stream = std::make_shared<FakeSink>();
    pool.submit(stream);
    for (const KillReason expected : {KillReason::none, KillReason::damaged}) {
      worker->publish(worker == &liar ? FrameKind::full : FrameKind::cut_short, EmittedSoFar{});
      pool.collect();
      EXPECT_EQ(worker->process->kill_reason, expected);
    }
  }
}

TEST_F(Liar, ReportsNoTimeOutsideItsTask) {
  const Clock::time_point before = Clock::now();
  FakeJob& reported = submit({.is_reported = true});
  liar.publish(FrameKind::started, ItemMark{Clock::time_point::max(), std::chrono::nanoseconds::min()});
  liar.publish(FrameKind::ended, ItemMark{at_once, std::chrono::nanoseconds::max()});
  liar.publish(FrameKind::value, 1);
  pool.collect();
  const TaskReport& report = *reported.extras->reports->items.at(0);
  EXPECT_LE(before, report.started);
  EXPECT_LE(report.started, report.finished);
  EXPECT_LE(report.finished, Clock::now());
}

}  // namespace
}  // namespace isopool::detail
