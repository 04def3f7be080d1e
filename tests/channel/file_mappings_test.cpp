// A mapping keeps its file's lock until it is moved to another descriptor.

#include "os/file_mappings.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <cstdint>

#include "os/modules.hpp"
#include "os/proc.hpp"
#include "os/shared_memory.hpp"

namespace isopool::os {
namespace {

Descriptor open_again(const Descriptor& file) {
  return Descriptor::adopt(::open(descriptor_path(file.get()).c_str(), O_RDWR | O_CLOEXEC), "open a file");
}

// Some loaders leave such gaps free, and the kernel then puts other mappings there.
TEST(FileMappings, OneInAGapOfALibraryLosesItsLock) {
  void* const library = ::dlopen(ISOPOOL_LIBRARY_WITH_GAPS, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const ModuleList loaded = loaded_modules();
  const Module* const module = loaded.find(::dlsym(library, "variable_beyond_the_gap"));
  ASSERT_NE(module, nullptr);
  std::uintptr_t address = module->begin;
  const auto is_in_gap = [&](std::uintptr_t byte) {
    return !module->contains(reinterpret_cast<void*>(byte));
  };
  while (!is_in_gap(address) || !is_in_gap(address + page_size() - 1)) address += page_size();
  ASSERT_LT(address, module->end);

  const Descriptor rival = create_memory_file("test", page_size());
  Descriptor holder = open_again(rival);
  ASSERT_EQ(::flock(holder.get(), LOCK_EX), 0);
  auto* const page = reinterpret_cast<char*>(address);
  ASSERT_NE(::mmap(page, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, holder.get(), 0),
            MAP_FAILED);
  *page = 'a';
  holder = open_again(rival);
  ASSERT_EQ(::flock(rival.get(), LOCK_EX | LOCK_NB), -1);

  remap_file(holder.get());
  EXPECT_EQ(::flock(rival.get(), LOCK_EX | LOCK_NB), 0);
  EXPECT_EQ(*page, 'a');
  ::munmap(page, page_size());
}

}  // namespace
}  // namespace isopool::os
