// `run` waits for one task, and writes its changes back.

#include <array>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

CONTRACT_SUITE(Runs, Executors);
CONTRACT_SUITE(IsolatedRuns, IsolatingExecutors);

// Works as a C function would: it fills what fits, says how much that was, and sets errno.
int copy_text(std::span<char> out, std::size_t& size, std::string_view text) {
  size = text.copy(out.data(), out.size());
  if (size == text.size()) return 0;
  errno = ENOSPC;
  return -1;
}
ISOPOOL_TASK(copy_text);

void write_and_abort(int& value) {
  value = 2;
  std::abort();
}
ISOPOOL_TASK(write_and_abort);

TYPED_TEST(Runs, ABufferItsSizeAndErrnoComeBack) {
  TypeParam pool(1);
  std::array<char, 4> buffer{'.', '.', '.', '.'};
  std::size_t size = 0;
  errno = EAGAIN;
  EXPECT_EQ(pool.run(copy_text, buffer, size, "ab"), 0);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(std::string(buffer.data(), 4), "ab..");
  EXPECT_EQ(size, 2U);

  EXPECT_EQ(pool.run({.timeout = patience}, copy_text, std::span(buffer).subspan(1), std::ref(size), "wxyz"),
            -1);
  EXPECT_EQ(errno, ENOSPC);
  EXPECT_EQ(std::string(buffer.data(), 4), "awxy");
  EXPECT_EQ(size, 3U);

  errno = EDOM;
  EXPECT_EQ(pool.run([] { return errno; }), EDOM);
}

TYPED_TEST(Runs, AGenericTaskWritesOnlyWhatItTakesByReference) {
  TypeParam pool(1);
  int by_reference = 1;
  std::string forwarded = "a";
  int by_value = 1;
  const int constant = 5;
  std::vector<int> row(100'000, 1);
  const auto change = [](auto& a, auto&& b, auto c, const auto& d, auto& e, auto part, auto&& temporary) {
    a += ++c + d + e + temporary;
    b += "b";
    part.back() = 7;
  };
  pool.run(change, by_reference, forwarded, by_value, by_value, constant, std::span(row), 100);
  EXPECT_EQ(by_reference, 109);
  EXPECT_EQ(forwarded, "ab");
  EXPECT_EQ(by_value, 1);
  EXPECT_EQ(std::reduce(row.begin(), row.end()), 100'006);
}

struct Cursor {
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & position;
  }

  int position = 0;
  void* handle = nullptr;
};

struct AddOffset {
  int operator()(int& value) { return value += offset++; }
  int offset;
};

TYPED_TEST(Runs, TakesWhatSubmitTakes) {
  TypeParam pool(1);
  int total = 0;
  const auto add_all = [](int& sum, std::unique_ptr<int> boxed, const std::vector<int>& shared,
                          long awaited) {
    sum = *boxed + shared.at(0) + static_cast<int>(awaited);
    return boxed;
  };
  const std::unique_ptr<int> back =
      pool.run(add_all, after(pool.submit([] {})), total, std::make_unique<int>(1),
               broadcast(std::vector{20}), after(pool.submit(square, 10)));
  EXPECT_EQ(*back, 1);
  EXPECT_EQ(total, 121);
  EXPECT_EQ(pool.run(AddOffset{4}, total), 125);
  EXPECT_EQ(total, 125);
  EXPECT_EQ(pool.run(square, 3), 9);

  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  Cursor cursor{1, &total};
  pool.run([](Cursor& own) { ++own.position; }, cursor);
  EXPECT_EQ(cursor.position, 2);
  EXPECT_EQ(cursor.handle, &total);
}

TYPED_TEST(Runs, WritableArgumentsMayNotOverlap) {
  TypeParam pool(1);
  std::vector<int> values{1, 2, 3};
  const auto two_spans = [](std::span<int> a, std::span<int> b) { std::swap(a[0], b[0]); };
  EXPECT_THROW(pool.run(two_spans, std::span(values).first(2), std::span(values).last(2)),
               std::invalid_argument);
  EXPECT_THROW(pool.run([](int&, int&) {}, values[0], values[0]), std::invalid_argument);
  EXPECT_THROW(pool.run([](std::vector<int>&, int&) {}, values, values[1]), std::invalid_argument);
  EXPECT_EQ(pool.stats().submitted, 0U);
  pool.run(two_spans, std::span(values).first(1), std::span(values).last(2));
  EXPECT_EQ(values, (std::vector{2, 1, 3}));

  std::string first = "a";  // its characters lie inside it
  std::string second(100, 'b');
  pool.run([](std::string& a, std::string& b) { a.swap(b); }, first, second);
  EXPECT_EQ(second, "a");
}

TYPED_TEST(Runs, AVectorWhoseSizeStaysKeepsItsStorage) {
  TypeParam pool(1);
  std::vector<char> buffer(100);
  const std::span<char> view(buffer);
  pool.run([](std::vector<char>& own) { own[0] = 1; }, buffer);
  ASSERT_EQ(view.data(), buffer.data());
  EXPECT_EQ(view[0], 1);
}

struct Marker {
  virtual ~Marker() = default;
  virtual void mark() { marks = 1; }
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & marks;
  }

  int marks = 0;
};
struct DoubleMarker : Marker {
  void mark() override { marks = 2; }
};

TYPED_TEST(IsolatedRuns, AWritableBaseIsNotSliced) {
  SKIP_IN_SANDBOX("a sandbox refuses results that need serialize()");
  TypeParam pool(1);
  std::array<DoubleMarker, 1> markers;
  const auto as_base = [](DoubleMarker& marker) -> Marker& { return marker; };
  const auto mark = [](Marker& marker) { marker.mark(); };
  EXPECT_THROW(pool.run(mark, as_base(markers[0])), SerializationError);
  EXPECT_THROW(pool.for_each(mark, markers | std::views::transform(as_base)), SerializationError);
  EXPECT_EQ(markers[0].marks, 0);
}

struct Reader {
  std::size_t read(std::span<char> out, bool& is_at_end) {
    const std::size_t size = text.copy(out.data(), out.size(), position);
    is_at_end = (position += size) == text.size();
    return size;
  }

  std::string text = "abcde";
  std::size_t position = 0;
};

void tell(const Reader& reader, std::size_t& position) { position = reader.position; }
ISOPOOL_TASK(tell);

TYPED_TEST(Runs, AnActorWritesBackToo) {
  TypeParam pool(1);
  const Actor<Reader> reader = pool.template make_actor<Reader>();
  std::string buffer = "...";
  bool is_at_end = true;
  EXPECT_EQ(reader.run<&Reader::read>(buffer, is_at_end), 3U);
  EXPECT_FALSE(is_at_end);
  EXPECT_EQ(reader.run<&Reader::read>({.timeout = patience}, buffer, is_at_end), 2U);
  EXPECT_TRUE(is_at_end);
  EXPECT_EQ(buffer, "dec");

  std::size_t position = 0;
  reader.run(tell, position);
  EXPECT_EQ(position, 5U);
  reader.run([](auto& self, auto& text) { text = self.text; }, buffer);
  EXPECT_EQ(buffer, "abcde");
}

TYPED_TEST(Runs, ThrowsOnlyOnceTheTaskHasEndedAndIsReportedByItsName) {
  std::vector<std::string> names;
  {
    TypeParam pool({.max_workers = 1,
                    .on_task_done = [&](const TaskReport& report) { names.push_back(report.task_name); }});
    EXPECT_THROW(pool.run({.timeout = 20ms}, run_until_stopped, Counter::create()), TaskTimeout);
    EXPECT_EQ(pool.stats().running, 0U);
    int value = 0;
    pool.run(AddOffset{1}, value);
    const Promise<int> never_set;
    EXPECT_THROW(pool.run(square, after(never_set.future())), Deadlock);
    EXPECT_EQ(pool.stats().cancelled, 1U);
  }
  ASSERT_EQ(names.size(), 3U);
  EXPECT_EQ(names[0], "run_until_stopped");
  EXPECT_TRUE(names[1].ends_with("AddOffset")) << names[1];
}

TYPED_TEST(IsolatedRuns, AfterAnErrorTheCallersDataIsAsItWas) {
  TypeParam pool(1);
  int value = 1;
  EXPECT_EQ(caught_as<WorkerCrashed>(thrown_by([&] { pool.run(write_and_abort, value); })).task_name(),
            "write_and_abort");
  EXPECT_THROW(pool.run([](int& own) { own = fail(std::to_string(own = 2)); }, value), std::runtime_error);
  const auto crash =
      caught_as<WorkerCrashed>(thrown_by([&] { pool.run([](int& own) { write_and_abort(own); }, value); }));
  EXPECT_EQ(crash.task_name().find("RunBody"), std::string::npos) << crash.task_name();
  EXPECT_EQ(value, 1);

  const auto abort_once = [](int& own, const Counter& attempts) {
    ++own;
    if (attempts.increment() == 1) std::abort();
  };
  pool.run({.retries = 1}, abort_once, value, Counter::create());
  EXPECT_EQ(value, 2);

  const Actor<Reader> reader = pool.template make_actor<Reader>();
  EXPECT_THROW(reader.run([&value](Reader& /*self*/) { return value; }), SerializationError);
}

}  // namespace
}  // namespace isopool::test
