// The offsets and locks of the files that are open at the fork.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"

namespace faults {
namespace {

/// The file has no name, so each of these tests also covers deleted files.
class InheritedFiles : public FaultTest {
 protected:
  void TearDown() override {
    for (const int descriptor : opened_) close(descriptor);
    file_.reset();
    FaultTest::TearDown();
  }

  int open_file(int flags, const std::string& text = {}) {
    EXPECT_EQ(write(file_->descriptor(), text.data(), text.size()), std::ssize(text));
    const std::string path = "/proc/self/fd/" + std::to_string(file_->descriptor());
    return opened_.emplace_back(open(path.c_str(), flags));
  }
  [[nodiscard]] std::string text() const { return file_->text(); }

 private:
  std::unique_ptr<ScratchFile> file_ = std::make_unique<ScratchFile>();
  std::vector<int> opened_;
};

char next_character(int descriptor) {
  char character = 0;
  return read(descriptor, &character, 1) == 1 ? character : '?';
}
ISOPOOL_TASK(next_character);

TEST_F(InheritedFiles, EachWorkerReadsFromTheOffsetOfTheFork) {
  const int reader = open_file(O_RDONLY, "abcdef");
  EXPECT_EQ(next_character(reader), 'a');
  ProcessPool pool(PoolOptions{.max_workers = 1, .max_tasks_per_worker = 2});
  std::string seen;
  for (int i = 0; i < 4; ++i) seen += {pool.submit(next_character, reader).result(), next_character(reader)};
  EXPECT_EQ(seen, "bbccbdce");
}

TEST_F(InheritedFiles, StandardInputHasItsOwnOffset) {
  const int reader = open_file(O_RDONLY, "abc");
  in_host_process([&] {
    ASSERT_EQ(dup2(reader, STDIN_FILENO), STDIN_FILENO);
    EXPECT_EQ(ProcessPool(1).submit(next_character, STDIN_FILENO).result(), 'a');
    EXPECT_EQ(next_character(STDIN_FILENO), 'a');
  });
}

TEST_F(InheritedFiles, KeptReaderSharesItsOffset) {
  const int reader = open_file(O_RDONLY, "abc");
  ProcessPool pool(PoolOptions{.max_workers = 1, .keep_descriptors = {reader}});
  EXPECT_EQ(pool.submit(next_character, reader).result(), 'a');
  EXPECT_EQ(next_character(reader), 'b');
}

TEST_F(InheritedFiles, WriterSharesItsOffset) {
  const int writer = open_file(O_WRONLY);
  EXPECT_EQ(ProcessPool(1).submit([](int file) { return write(file, "a", 1); }, writer).result(), 1);
  EXPECT_EQ(write(writer, "b", 1), 1);
  EXPECT_EQ(text(), "ab");
}

TEST_F(InheritedFiles, LockEndsWhenTheHostClosesItsFile) {
  using Lock = int (*)(int);
  const Lock by_flock = [](int file) { return flock(file, LOCK_EX | LOCK_NB); };
  const Lock by_fcntl = [](int file) {
    struct flock whole{};
    whole.l_type = F_WRLCK;
    return fcntl(file, F_OFD_SETLK, &whole);
  };
  for (const auto& [lock, flags] : {std::pair{by_flock, O_RDONLY}, {by_flock, O_RDWR}, {by_fcntl, O_RDWR}}) {
    const int holder = open_file(flags);
    const int rival = open_file(O_RDWR);
    ASSERT_EQ(lock(holder), 0);
    const ProcessPool pool(1);
    EXPECT_EQ(lock(rival), -1);
    ASSERT_EQ(dup2(STDERR_FILENO, holder), holder);  // closes the file, and keeps the number for TearDown
    EXPECT_EQ(lock(rival), 0);
    ASSERT_EQ(dup2(STDERR_FILENO, rival), rival);
  }
}

TEST_F(InheritedFiles, MappingsOfALockedFileKeepTheirContentsButNotTheLock) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const int holder = open_file(O_RDWR, std::string(page, 'a') + std::string(page, 'b'));
  const int rival = open_file(O_RDWR);
  ASSERT_EQ(flock(holder, LOCK_EX), 0);
  static char* shared = nullptr;
  static char* copied = nullptr;
  shared = static_cast<char*>(
      mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, holder, static_cast<off_t>(page)));
  copied = static_cast<char*>(mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, holder, 0));
  copied[0] = 'c';
  ProcessPool pool(1);
  munmap(shared, page);
  munmap(copied, 3 * page);
  ASSERT_EQ(dup2(STDERR_FILENO, holder), holder);
  EXPECT_EQ(flock(rival, LOCK_EX | LOCK_NB), 0);

  const auto use = [](std::size_t second_page) {
    shared[1] = 'w';
    return std::string{shared[0], copied[0], copied[1], copied[second_page]};
  };
  EXPECT_EQ(pool.submit(use, page).result(), "bcab");
  EXPECT_EQ(text().substr(page, 3), "bwb");
}

TEST_F(InheritedFiles, EveryUseOfADescriptorThatAWorkerLacksFails) {
  const auto uses_that_work = [](int number) {
    std::string uses;
    char byte = 0;
    if (read(number, &byte, 1) >= 0) uses += " read";
    if (write(number, &byte, 1) >= 0) uses += " write";
    if (open(("/dev/fd/" + std::to_string(number)).c_str(), O_RDONLY) >= 0) uses += " open";
    if (faccessat(number, "proc", F_OK, 0) == 0 || faccessat(number, "fd", F_OK, 0) == 0) uses += " search";
    if (fchdir(number) == 0) uses += " fchdir";
    if (!thrown_by([&] { static_cast<void>(isopool::FileDescriptor::duplicate(number)); }))
      uses += " duplicate";
    return uses;
  };
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(ProcessPool(1).submit(uses_that_work, ends[0]).result(), "");
  for (const int end : ends) close(end);
}

TEST_F(InheritedFiles, StreamThatATasksThreadHasLockedDelaysNoResult) {
  const auto lock_standard_input = [] {
    std::thread([] {
      flockfile(stdin);  // as a blocked read does
      hold();
    }).detach();
    board().started.wait_for(1);
    return 1;
  };
  EXPECT_EQ(outcome(ProcessPool(1).submit(lock_standard_input)), "1");
}

// From glibc 2.42 on, fflush(nullptr) moves the offsets of input streams.
TEST_F(InheritedFiles, HostReadsEachBufferedCharacterOnce) {
  std::FILE* const input = fdopen(dup(open_file(O_RDONLY, std::string(10'000, 'a'))), "r");
  ASSERT_NE(input, nullptr);
  int count = 0;
  while (count < 100 && std::fgetc(input) != EOF) ++count;
  EXPECT_EQ(outcome(ProcessPool(2).submit(echo, 1)), "1");
  while (count < 100'000 && std::fgetc(input) != EOF) ++count;
  EXPECT_EQ(count, 10'000);
  EXPECT_EQ(std::fclose(input), 0);
}

}  // namespace
}  // namespace faults
