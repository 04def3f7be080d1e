#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "sandbox/probe.hpp"

namespace isopool::test {
namespace {

template <int Flags, mode_t Mode = 0600>
int open_with(const std::string& path) {
  const int file = ::open(path.c_str(), Flags, Mode);
  return file < 0 ? errno : error_of(::close(file));
}

int remove_path(const std::string& path) { return error_of(std::remove(path.c_str())); }

class FileGuard : public ProbeTest {
 protected:
  FileGuard() {
    for (const std::string& path : {input_, output_, secret_}) write_file(path, "marker");
  }

  const std::string input_ = readable_ + "/input";
  const std::string output_ = writable_ + "/output";
  const std::string secret_ = hidden_ + "/secret";
};

TEST_F(FileGuard, ChosenPathsCanBeUsed) {
  EXPECT_TRUE(is_allowed(open_with<O_RDONLY>, input_));
  EXPECT_TRUE(is_allowed(open_with < O_RDONLY | O_DIRECTORY >, readable_));
  EXPECT_TRUE(is_allowed(open_with<O_RDONLY>, output_));
  EXPECT_TRUE(is_allowed(open_with < O_WRONLY | O_TRUNC >, output_));
  EXPECT_TRUE(is_allowed([](const std::string& path) { return error_of(::mkdir(path.c_str(), 0700)); },
                         writable_ + "/new"));
  EXPECT_TRUE(is_allowed(open_with < O_RDWR | O_CREAT >, writable_ + "/new/file"));
  EXPECT_TRUE(is_allowed(
      [](const std::string& path) { return error_of(std::rename(path.c_str(), (path + '2').c_str())); },
      output_));
  EXPECT_TRUE(is_allowed(remove_path, output_ + '2'));
}

TEST_F(FileGuard, ASingleFileDoesNotOpenItsFolder) {
  options_.sandbox = Sandbox{.read = {input_}, .write = {output_}};
  write_file(readable_ + "/neighbour", "marker");
  EXPECT_TRUE(is_allowed(open_with<O_RDONLY>, input_));
  EXPECT_TRUE(is_allowed(open_with < O_WRONLY | O_TRUNC >, output_));
  EXPECT_TRUE(is_refused(open_with<O_RDONLY>, readable_ + "/neighbour"));
  EXPECT_TRUE(is_refused(open_with < O_WRONLY | O_CREAT >, writable_ + "/neighbour"));
}

TEST_F(FileGuard, OtherFilesCannotBeOpened) {
  std::filesystem::create_symlink(secret_, readable_ + "/link");
  EXPECT_TRUE(is_refused(open_with<O_RDONLY>, secret_));
  EXPECT_TRUE(is_refused(open_with<O_ACCMODE>, secret_));
  EXPECT_TRUE(is_refused(open_with < O_RDONLY | O_DIRECTORY >, hidden_));
  EXPECT_TRUE(is_refused(open_with<O_RDONLY>, readable_ + "/link"));
  EXPECT_TRUE(
      is_refused(open_with<O_RDONLY>,
                 readable_ + "/../" + std::filesystem::path(hidden_).filename().string() + "/secret"));
  EXPECT_TRUE(is_refused(open_with<O_RDONLY>, "/proc/self/root" + secret_));
}

TEST_F(FileGuard, ReadableFilesCannotBeChanged) {
  EXPECT_TRUE(is_refused(open_with<O_WRONLY>, input_));
  EXPECT_TRUE(is_refused(open_with < O_WRONLY | O_CREAT >, readable_ + "/new"));
  EXPECT_TRUE(
      is_refused([](const std::string& path) { return error_of(::chmod(path.c_str(), 0600)); }, input_));
  EXPECT_TRUE(is_refused(
      [](const std::string& path) { return error_of(::fchmod(::open(path.c_str(), O_RDONLY), 0600)); },
      input_));
  EXPECT_TRUE(is_refused(
      [](const std::string& path) { return error_of(::chown(path.c_str(), ::getuid(), ::getgid())); },
      input_));
  EXPECT_TRUE(is_refused(
      [](const std::string& path) { return error_of(::utimensat(AT_FDCWD, path.c_str(), nullptr, 0)); },
      input_));
  EXPECT_TRUE(is_refused(remove_path, input_));
}

TEST_F(FileGuard, ReadableFilesCannotBeLockedAgainstReaders) {
  EXPECT_TRUE(is_refused(
      [](const std::string& path) {
        return error_of(::flock(::open(path.c_str(), O_RDONLY), LOCK_EX | LOCK_NB));
      },
      input_));
}

TEST_F(FileGuard, ReadableFilesCannotBeEmptied) {
  const Probe by_path = [](const std::string& path) { return error_of(::truncate(path.c_str(), 0)); };
  for (const Probe probe :
       {by_path, open_with < O_RDONLY | O_TRUNC >, open_with < O_RDONLY | O_TRUNC | O_CREAT >,
        open_with < O_WRONLY | O_TRUNC >, open_with < O_ACCMODE | O_TRUNC > }) {
    write_file(input_, "marker");
    EXPECT_NE(run_probe(sandboxed(), probe, input_), 0);
    EXPECT_EQ(read_file(input_), "marker");
    EXPECT_EQ(run_probe(unconfined(), probe, input_), 0);
    EXPECT_EQ(read_file(input_), "");
  }
}

TEST_F(FileGuard, AWritableFolderTakesOnlyPlainFiles) {
  EXPECT_TRUE(is_refused([](const std::string& path) { return error_of(::symlink("output", path.c_str())); },
                         writable_ + "/soft"));
  EXPECT_TRUE(is_refused(
      [](const std::string& path) { return error_of(::link(path.c_str(), (path + '2').c_str())); }, output_));
  EXPECT_TRUE(is_refused([](const std::string& path) { return error_of(::mkfifo(path.c_str(), 0600)); },
                         writable_ + "/fifo"));
  EXPECT_TRUE(is_refused(open_with < O_WRONLY | O_CREAT | O_EXCL, S_ISUID | 0600 >, writable_ + "/set-user"));
}

TEST_F(FileGuard, AnInitializerAndAnActorAreConfinedToo) {
  struct Opener {
    [[nodiscard]] int open(const std::string& path) const { return open_with<O_RDONLY>(path); }
  };
  static int initializers_result = -1;
  ::setenv("SECRET_PATH", secret_.c_str(), 1);
  options_.sandbox->environment = {"SECRET_PATH=" + secret_};
  options_.initializer = [] { initializers_result = open_with<O_RDONLY>(std::getenv("SECRET_PATH")); };
  EXPECT_TRUE(is_refused([](const std::string&) { return initializers_result; }));
  EXPECT_EQ(sandboxed().make_actor<Opener>().call<&Opener::open>(secret_).result(), EACCES);
  EXPECT_EQ(unconfined().make_actor<Opener>().call<&Opener::open>(secret_).result(), 0);
}

TEST_F(FileGuard, ADescriptorCannotBeReopenedTheOtherWay) {
  const auto reopen = [](ProcessPoolExecutor& pool, const FileDescriptor& given, int flags) {
    const auto task = [](const FileDescriptor& file, int access) {
      return error_of(::open(("/proc/self/fd/" + std::to_string(file.get())).c_str(), access | O_NONBLOCK));
    };
    return pool.submit(task, given, flags).result();
  };
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const FileDescriptor reader(ends[0]);
  const FileDescriptor writer(ends[1]);
  const FileDescriptor memory(::memfd_create("upload", MFD_CLOEXEC));
  const FileDescriptor view(::open(("/proc/self/fd/" + std::to_string(memory.get())).c_str(), O_RDONLY));
  const std::array attempts{std::pair(&writer, O_RDONLY), std::pair(&reader, O_WRONLY),
                            std::pair(&view, O_WRONLY)};
  for (const auto& [file, flags] : attempts) EXPECT_EQ(reopen(unconfined(), *file, flags), 0);
  for (const auto& [file, flags] : attempts) EXPECT_EQ(reopen(sandboxed(), *file, flags), EACCES);
  char byte = 0;
  EXPECT_EQ(::write(writer.get(), "x", 1) + ::read(reader.get(), &byte, 1), 2);
  EXPECT_EQ(::write(memory.get(), "x", 1), 1);

  const auto before = std::filesystem::status(secret_).permissions();
  EXPECT_EQ(reopen(sandboxed(), FileDescriptor(::open(secret_.c_str(), O_RDONLY)), O_WRONLY), EACCES);
  EXPECT_EQ(std::filesystem::status(secret_).permissions(), before);
}

}  // namespace
}  // namespace isopool::test
