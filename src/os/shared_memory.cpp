#include "os/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <boost/interprocess/mapped_region.hpp>
#include <limits>
#include <mutex>
#include <string>

#include "os/error.hpp"
#include "os/fork.hpp"
#include "os/proc.hpp"

namespace isopool::os {
namespace {

namespace ipc = boost::interprocess;

struct MappableFile {
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const {
    return ipc::ipcdetail::mapping_handle_from_file_handle(number);
  }
  int number;
};

std::unique_ptr<ipc::mapped_region> map_region(const Descriptor& file, std::uint64_t offset, std::size_t size,
                                               Access access) {
  try {
    const std::lock_guard lock(runtime_mutex());  // Boost words a failure from a message catalogue
    return std::make_unique<ipc::mapped_region>(
        MappableFile{file.get()}, access == Access::read_write ? ipc::read_write : ipc::read_only,
        static_cast<ipc::offset_t>(offset), size);
  } catch (const ipc::interprocess_exception& error) {
    throw system_error("map " + std::to_string(size) + " bytes of shared memory", error.get_native_error());
  }
}

Descriptor create_unsealed_file(std::string_view purpose) {
  const std::string name = std::string(memory_file_prefix).append(purpose);
  return Descriptor::adopt(::memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING),
                           "create shared memory");
}

void seal(const Descriptor& file, int seals = F_SEAL_SHRINK) {
  if (::fcntl(file.get(), F_ADD_SEALS, seals) != 0) throw system_error("seal shared memory");
}

}  // namespace

Descriptor create_memory_file(std::string_view purpose, std::uint64_t size) {
  Descriptor file = create_unsealed_file(purpose);
  seal(file);
  grow_memory_file(file, size);
  return file;
}

Descriptor create_fixed_file(std::string_view purpose, std::uint64_t size) {
  Descriptor file = create_unsealed_file(purpose);
  grow_memory_file(file, size);
  seal(file, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  return file;
}

Descriptor create_sparse_file(std::string_view purpose) {
  Descriptor file = create_unsealed_file(purpose);
  if (free_pages(file, 0, page_granule)) seal(file);
  return file;
}

void grow_memory_file(const Descriptor& file, std::uint64_t size) {
  const bool allowed = size <= memory_file_size_limit();
  if (!allowed || uninterrupted([&] { return ::ftruncate(file.get(), static_cast<off_t>(size)); }) != 0) {
    const int code = allowed ? errno : EFBIG;
    throw system_error("make " + std::to_string(size) + " bytes of shared memory", code);
  }
}

std::uint64_t memory_file_size_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return std::min<std::uint64_t>(limit.rlim_cur, std::numeric_limits<off_t>::max());
}

bool free_pages(const Descriptor& file, std::uint64_t offset, std::uint64_t size) noexcept {
  return uninterrupted([&] {
           return ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                              static_cast<off_t>(offset), static_cast<off_t>(size));
         }) == 0;
}

bool is_sealed(const Descriptor& file) noexcept {
  return (::fcntl(file.get(), F_GET_SEALS) & F_SEAL_SHRINK) != 0;
}

bool shrink_memory_file(const Descriptor& file, std::uint64_t size) noexcept {
  return uninterrupted([&] { return ::ftruncate(file.get(), static_cast<off_t>(size)); }) == 0;
}

std::size_t page_size() noexcept { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

Mapping::Mapping(const Descriptor& file, std::uint64_t offset, std::size_t size, Access access,
                 InChildren children)
    : region_(map_region(file, offset, size, access)),
      data_(static_cast<std::byte*>(region_->get_address())),
      epoch_(process_epoch()),
      children_(children) {
  // A core dump would touch every page of a sparse file.
  ::madvise(data_, size, MADV_DONTDUMP);
  if (children == InChildren::absent) ::madvise(data_, size, MADV_DONTFORK);
}

Mapping::Mapping(Mapping&&) noexcept = default;
Mapping& Mapping::operator=(Mapping&&) noexcept = default;

Mapping::~Mapping() {
  // In a child that did not get the pages, their addresses may belong to something else by now.
  if (children_ == InChildren::absent && epoch_ != process_epoch()) {
    [[maybe_unused]] const auto* left = region_.release();
  }
}

void Mapping::protect(const void* begin, std::size_t size, Access access) const {
  const int protection = access == Access::none   ? PROT_NONE
                         : access == Access::read ? PROT_READ
                                                  : PROT_READ | PROT_WRITE;
  if (::mprotect(const_cast<void*>(begin), size, protection) != 0)
    throw system_error("protect shared memory");
}

// The kernel never lets a shared mapping write to a file that was opened only for reading.
void Mapping::forbid_writes(const Descriptor& file, std::size_t size) const {
  constexpr const char* action = "make shared memory read-only";
  const auto readable =
      Descriptor::adopt(::open(descriptor_path(file.get()).c_str(), O_RDONLY | O_CLOEXEC), action);
  if (::mmap(data_, size, PROT_READ, MAP_SHARED | MAP_FIXED, readable.get(), 0) == MAP_FAILED)
    throw system_error(action);
}

}  // namespace isopool::os
