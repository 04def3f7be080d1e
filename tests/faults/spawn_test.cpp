// What is particular to StartMethod::spawn. CTest also runs the other suites under it.

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "kit/fault_test.hpp"
#include "kit/scratch_file.hpp"
#include "support/scratch.hpp"

namespace faults {
namespace {

using SpawnPool = isopool::ProcessPoolExecutor;

const PoolOptions spawning{.max_workers = 1, .start_method = isopool::StartMethod::spawn};

std::string text_of_initializer = "as initialized";
std::mutex mutex_of_host;

/// What a shell command prints. `host` names the program of spawn_host.cpp.
std::string output_of_shell(const std::string& command) {
  const ScratchFile output;
  in_host_process([&] {
    dup2(output.descriptor(), STDOUT_FILENO);
    setenv("host", ISOPOOL_SPAWN_HOST_PROGRAM, 1);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    FAIL() << "cannot run the shell";
  });
  return output.text();
}

/// Whether main ran once, and the pool's constructor then threw with those words and a cure.
void expect_refusal(const std::string& output, const char* cause) {
  EXPECT_TRUE(output.starts_with("main\nStartMethod::spawn cannot work here")) << output;
  EXPECT_EQ(std::ranges::count(output, '\n'), 2) << output;
  EXPECT_TRUE(contains(output, cause));
  EXPECT_TRUE(contains(output, "use StartMethod::fork"));
}

using Spawn = FaultTest;

TEST_F(Spawn, WorkersHaveNeitherTheProgramsWritesNorItsLocks) {
  const auto read_under_lock = [] {
    const std::scoped_lock lock(mutex_of_host);
    return text_of_initializer;
  };
  text_of_initializer = "changed";
  const std::scoped_lock held(mutex_of_host);
  EXPECT_EQ(SpawnPool(spawning).submit(read_under_lock).result(), "as initialized");
}

TEST_F(Spawn, WorkersHaveNoneOfTheProgramsFilesUnlessKept) {
  const auto write_to = [](int descriptor) { return write(descriptor, "x", 1) == 1 ? 0 : errno; };
  const ScratchFile kept;
  const ScratchFile other;
  PoolOptions options = spawning;
  options.keep_descriptors = {kept.descriptor()};
  SpawnPool pool(options);
  EXPECT_EQ(pool.submit(write_to, kept.descriptor()).result(), 0);
  EXPECT_EQ(pool.submit(write_to, other.descriptor()).result(), EBADF);
  EXPECT_EQ(kept.text() + other.text(), "x");
}

TEST_F(Spawn, TasksSeeExactlyTheProgramsEnvironment) {
  const auto environment = [] {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    return entries;
  };
  in_host_process([&] {
    EXPECT_EQ(SpawnPool(spawning).submit(environment).result(), environment());
    setenv("LD_PRELOAD", "libm.so.6", 1);
    EXPECT_EQ(SpawnPool(spawning).submit(environment).result(), environment());
  });
}

TEST_F(Spawn, OneServerServesSeveralPoolsWhateverTheirStartMethod) {
  text_of_initializer = "changed";
  isopool::ForkServer server(isopool::StartMethod::spawn);
  SpawnPool first(PoolOptions{.max_workers = 1, .fork_server = &server});
  SpawnPool second(PoolOptions{.max_workers = 1, .fork_server = &server});
  EXPECT_EQ(parent_of(first.worker_pids().at(0)), parent_of(second.worker_pids().at(0)));
  EXPECT_EQ(second.submit([] { return text_of_initializer; }).result(), "as initialized");
}

TEST_F(Spawn, RefusesAnInitializerThatIsNoTask) {
  PoolOptions options = spawning;
  options.initializer = [&options] { options = {}; };
  EXPECT_TRUE(isopool::test::holds<std::invalid_argument>(thrown_by([&] { SpawnPool{options}; }), "spawn"));
}

TEST_F(Spawn, RunsATaskFromALibraryThatWasLoadedLaterByARelativeName) {
  in_host_process([] {
    SpawnPool pool(spawning);
    const std::filesystem::path library = ISOPOOL_LATE_LIBRARY;
    std::filesystem::current_path(library.parent_path());
    void* const handle = dlopen(("." / library.filename()).c_str(), RTLD_NOW);
    std::filesystem::current_path("/");
    const auto negate = reinterpret_cast<int (*)(int)>(dlsym(handle, "late_negate"));
    EXPECT_EQ(outcome(pool.submit(negate, 1)), "-1");
    EXPECT_EQ(outcome(pool.submit(die, Death::exit_3)), "exit 3");
    EXPECT_EQ(outcome(pool.submit(negate, 2)), "-2");
  });
}

TEST_F(Spawn, ALibraryThatChangedOnDiskIsNeverRun) {
  for (const std::string build_id : {"sha1", "none"}) {
    const std::string path = isopool::test::scratch_path();
    const auto install = [&](const char* version) {
      std::filesystem::remove(path);
      std::filesystem::copy_file(std::string(ISOPOOL_VERSIONED_LIBRARIES) + "/libisopool_version_" + version +
                                     '_' + build_id + ".so",
                                 path);
    };
    in_host_process([&] {
      install("1");
      const auto ask = reinterpret_cast<int (*)(SpawnPool&, isopool::ForkServer&)>(
          dlsym(dlopen(path.c_str(), RTLD_NOW), "version_by_function"));
      install("2");
      isopool::ForkServer server(isopool::StartMethod::spawn);
      SpawnPool pool(PoolOptions{.max_workers = 1, .fork_server = &server});
      EXPECT_TRUE(isopool::test::holds<isopool::UnregisteredTask>(thrown_by([&] { ask(pool, server); }),
                                                                  "changed on disk"));
      install("1");
      EXPECT_EQ(ask(pool, server), 1);
    });
  }
}

TEST_F(Spawn, ALibraryOfTheExecutableThatChangedOnDiskIsNamed) {
  const std::string path = isopool::test::scratch_path();
  const std::string library = ISOPOOL_VERSIONED_LIBRARIES "/libisopool_preloaded_";
  std::filesystem::remove(path);
  std::filesystem::copy_file(library + "1.so", path);
  // The fresh run loads it as it would one that it is linked with.
  EXPECT_TRUE(contains(output_of_shell("RUN_FIRST='cp --remove-destination " + library + "2.so " + path +
                                       "' LD_PRELOAD=" + path + " $host one"),
                       path + " has changed on disk"));
}

TEST_F(Spawn, WorkersHaveThePreloadsThatTheProgramStartedWith) {
  const std::string probe = "export PROBE=" ISOPOOL_VERSIONED_LIBRARIES "/libisopool_preloaded_1.so; ";
  EXPECT_EQ(output_of_shell(probe + "LD_PRELOAD=$PROBE $host preload"), "main\n1\n");
  EXPECT_EQ(output_of_shell(probe + "$host preload"), "main\n0\n");
}

TEST_F(Spawn, ATitleForPsIsNotTakenForTheFirstEnvironment) {
  const std::string probe = "export PROBE=" ISOPOOL_VERSIONED_LIBRARIES "/libisopool_preloaded_1.so; ";
  EXPECT_EQ(output_of_shell(probe + "LD_PRELOAD=$PROBE $host title"), "main\n1\n");
  EXPECT_EQ(output_of_shell(probe + "PADDED=1 LD_PRELOAD=$PROBE $host title"), "main\n1\n");
}

TEST_F(Spawn, MainRunsOnceThoughAnInitializerClearsTheEnvironment) {
  EXPECT_EQ(output_of_shell("CLEAR_ENVIRONMENT=1 $host one"), "main\nno error\n");
  EXPECT_EQ(output_of_shell("CLEAR_IN_LIBRARY=1 LD_PRELOAD=" ISOPOOL_VERSIONED_LIBRARIES
                            "/libisopool_preloaded_1.so $host one"),
            "main\nno error\n");
}

TEST_F(Spawn, GlobalsNeverDifferSilently) {
  const std::string output = output_of_shell("cd /proc && $host globals");
  EXPECT_TRUE(output.starts_with("main\n/proc\n")) << output;
  EXPECT_TRUE(contains(output, "exited with code 7"));
  EXPECT_TRUE(contains(output, "has a file at the same number"));
}

TEST_F(Spawn, GlobalPoolsWorkAndTheirSecondCopiesSayWhyTheyDoNot) {
  const std::string why =
      "this pool starts nothing, because a static initializer made it in the fresh run of the program that "
      "StartMethod::spawn begins; use it only from main on, and in a task make a pool of its own\n";
  EXPECT_EQ(output_of_shell("GLOBAL_POOL=1 $host global"), "main\nno error\n" + why + why + "sh ran\n");
}

TEST_F(Spawn, TwoPluginsEachUseTheirOwnCopyOfIsopool) {
  const std::string line = "42, refused, own category, named crash, 46\n";
  EXPECT_EQ(output_of_shell("cd " ISOPOOL_VERSIONED_LIBRARIES
                            " && ./isopool_plugin_host ./libisopool_plugin_a.so $PWD/libisopool_plugin_b.so"),
            "main\n" + line + line);
}

TEST_F(Spawn, NoPoolHangsWhileThreadsLogAllocateAndLoadLibraries) {
#ifdef ISOPOOL_TEST_SANITIZED
  const std::string pools = "50";
#else
  const std::string pools = "1000";
#endif
  EXPECT_EQ(output_of_shell("POOLS=" + pools + " $host busy"), "main\n" + pools + " answers\n");
}

TEST_F(Spawn, IsRefusedIfAStaticInitializerFailsOrHangsTheSecondTime) {
  expect_refusal(output_of_shell("FAIL_AGAIN=1 $host one"), "exited with code 9");
  expect_refusal(output_of_shell("HANG_AGAIN=1 $host one"), "start_timeout");
}

TEST_F(Spawn, IsRefusedInAProgramThatWasStartedThroughTheLoader) {
  Dl_info loader{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader), 0);
  expect_refusal(output_of_shell(std::string(loader.dli_fname) + " $host one"), "dynamic loader");
}

#ifdef ISOPOOL_STATIC_SPAWN_HOST_PROGRAM
TEST_F(Spawn, IsRefusedInAFullyStaticProgram) {
  expect_refusal(output_of_shell(ISOPOOL_STATIC_SPAWN_HOST_PROGRAM " one"), "without -static");
}
#endif

TEST_F(Spawn, IsRefusedWhereTheLoaderWouldBeInSecureMode) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  in_host_process([] {
    ASSERT_EQ(seteuid(65534), 0);
    const std::exception_ptr error = thrown_by([] { SpawnPool{spawning}; });
    ASSERT_EQ(seteuid(0), 0);
    EXPECT_TRUE(isopool::test::holds<isopool::BrokenExecutor>(error, "ignores LD_PRELOAD"));
  });
}

}  // namespace
}  // namespace faults
