// Each test ends with a check that no descriptor is left.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "kit/fault_test.hpp"
#include "support/system_calls.hpp"

namespace faults {
namespace {

using isopool::FileDescriptor;

struct Ends {
  Ends() {
    std::array<int, 2> numbers{};
    EXPECT_EQ(pipe(numbers.data()), 0);
    reader = FileDescriptor(numbers[0]);
    writer = FileDescriptor(numbers[1]);
  }

  FileDescriptor reader;
  FileDescriptor writer;
};

// Returns only once every copy of the other end has been closed.
std::string read_to_end(const FileDescriptor& file) {
  std::string text;
  for (char byte = 0; read(file.get(), &byte, 1) == 1;) text += byte;
  return text;
}

void write_text(const FileDescriptor& file, const std::string& text) {
  if (write(file.get(), text.data(), text.size()) != std::ssize(text))
    throw std::runtime_error("not written");
}
ISOPOOL_TASK(write_text);

FileDescriptor pipe_holding(const std::string& text) {
  const Ends ends;
  write_text(ends.writer, text);
  return ends.reader;
}
ISOPOOL_TASK(pipe_holding);

struct Connection {
  FileDescriptor file;

  void serialize(auto& archive, unsigned /*version*/) { archive & file; }
  void send(const std::string& text) const { write_text(file, text); }
};

template <class Pool>
class FileDescriptors : public FaultTest {};
TYPED_TEST_SUITE(FileDescriptors, BothPools, );

TYPED_TEST(FileDescriptors, CrossBothWaysAndCloseWithTheirLastHolder) {
  TypeParam pool(1);
  EXPECT_EQ(read_to_end(pool.submit(pipe_holding, "made there").result()), "made there");
  EXPECT_EQ(pool.submit([](const FileDescriptor& none) { return none; }, FileDescriptor()).result().get(),
            -1);
  const auto emit_one = [](const isopool::Emitter<FileDescriptor>& out) {
    out.emit(pipe_holding("emitted"));
  };
  EXPECT_EQ(read_to_end(*pool.stream(emit_one).begin()), "emitted");

  Ends ends;
  pool.submit(write_text, ends.writer, "a").result();
  const auto nested = [](const std::vector<Connection>& all) { all.at(0).send("b"); };
  pool.submit(nested, std::vector{Connection{ends.writer}}).result();
  pool.map(write_text, isopool::broadcast(ends.writer), std::vector{"c", "d"}).wait();
  pool.map(write_text, std::vector(2, ends.writer), std::vector{"e", "f"}).wait();
  pool.template make_actor<Connection>(std::move(ends.writer)).template call<&Connection::send>("g");
  EXPECT_EQ(read_to_end(ends.reader), "abcdefg");
}

using PassedDescriptors = FaultTest;

TYPED_TEST(FileDescriptors, CrossToAndFromAHostFunction) {
  using Reopen = isopool::HostFunction<FileDescriptor(const FileDescriptor&)>;
  TypeParam pool(1);
  const Reopen reopen(
      [](const FileDescriptor& file) { return pipe_holding(read_to_end(file) + " and back"); });
  EXPECT_EQ(pool.run([](const Reopen& host) { return read_to_end(host(pipe_holding("there"))); }, reopen),
            "there and back");
}

TEST_F(PassedDescriptors, AreAdoptedOrDuplicatedOnlyIfOpen) {
  const Ends ends;
  const FileDescriptor copy = FileDescriptor::duplicate(ends.reader.get());
  EXPECT_NE(copy.get(), ends.reader.get());
  EXPECT_FALSE(FileDescriptor(-1));
  EXPECT_THROW(FileDescriptor(900), std::system_error);
  EXPECT_THROW(static_cast<void>(FileDescriptor::duplicate(-1)), std::system_error);
}

TEST_F(PassedDescriptors, ReachAnInitializerThatHoldsOne) {
  struct Announce {
    FileDescriptor file;
    void operator()() const { write_text(file, "up"); }
  };
  Ends ends;
  ProcessPool(PoolOptions{.max_workers = 1, .initializer = Announce{std::move(ends.writer)}})
      .submit(echo, 1)
      .result();
  EXPECT_EQ(read_to_end(ends.reader), "up");
}

TEST_F(PassedDescriptors, InheritedPipeCannotBeReturned) {
  static FileDescriptor inherited;
  inherited = pipe_holding("a");
  const std::exception_ptr error = ProcessPool(1).submit([] { return inherited; }).exception();
  EXPECT_TRUE(isopool::test::holds<isopool::SerializationError>(error, "pass it as an argument"));
  inherited = {};
}

TEST_F(PassedDescriptors, RootFolderCanBeReturned) {
  const auto open_root = [] { return FileDescriptor(open("/", O_PATH)); };
  EXPECT_EQ(faccessat(ProcessPool(1).submit(open_root).result().get(), "proc", F_OK, 0), 0);
}

TEST_F(PassedDescriptors, LeakOnNoPath) {
  ProcessPool pool(1);
  Ends ends;
  const auto crash = [](const FileDescriptor& file) { write_text(file, "x"), std::abort(); };
  const auto give_back = [](const FileDescriptor& file) { return file; };
  const auto emit_many = [](const isopool::Emitter<FileDescriptor>& out, const FileDescriptor& file) {
    while (out.emit(file)) board().started.add();
  };
  const IntFuture blocker = pool.submit(hold);
  const auto cancelled = pool.submit(write_text, ends.writer, "never");
  EXPECT_TRUE(cancelled.cancel());
  board().released.add();
  const auto retried = pool.submit({.retries = 2}, crash, ends.writer);
  pool.submit(give_back, ends.writer);
  isopool::Future<void> unread;
  {
    const auto stream = pool.stream({.buffer_size = 3}, emit_many, std::move(ends.writer));
    board().started.wait_for(1 + 3);
    unread = stream.future();
  }
  EXPECT_EQ(read_to_end(ends.reader), "xxx");
}

TEST_F(PassedDescriptors, PastTheLimitOnlyThatTaskFails) {
  in_host_process([] {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit low{100, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    ProcessPool pool(1);
    const Ends ends;
    const pid_t worker = pool.submit(own_pid).result();
    const auto count = [](const std::vector<FileDescriptor>& files) { return files.size(); };
    const auto multiply = [](const FileDescriptor& file) { return std::vector(200, file); };
    using isopool::test::holds;
    EXPECT_TRUE(isopool::test::holds<isopool::SerializationError>(
        pool.submit(count, std::vector(200, ends.writer)).exception(), "ulimit -n"));
    EXPECT_TRUE(
        holds<isopool::SerializationError>(pool.submit(multiply, ends.writer).exception(), "ulimit -n"));
    EXPECT_EQ(pool.submit(count, std::vector(20, ends.writer)).result(), 20U);
    EXPECT_EQ(pool.submit(own_pid).result(), worker);
  });
}

TEST_F(PassedDescriptors, ReachATaskThoughAnEarlierOneClosedEverything) {
  ProcessPool pool(1);
  Ends ends;
  pool.submit([] { isopool::test::close_descriptors(3); });
  pool.submit(write_text, std::move(ends.writer), "heard").result();
  EXPECT_EQ(read_to_end(ends.reader), "heard");
}

}  // namespace
}  // namespace faults
