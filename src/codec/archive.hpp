// Boost archives that write into a Writer and read from a Reader in place.
#pragma once

#include <array>
#include <atomic>
#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <memory>
#include <memory_resource>
#include <optional>
#include <streambuf>

#include "codec/archive_memory.hpp"
#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

[[noreturn]] void throw_foreign_archive();

/// The archives that are open on this thread, innermost first. A `serialize()` is handed only the Boost
/// archive, and a SharedArray needs the writer or reader behind it.
template <class Owner>
class OpenArchive {
 public:
  OpenArchive(Owner& owner, const void* archive) noexcept
      : owner_(owner), archive_(archive), outer_(innermost) {
    innermost = this;
  }
  OpenArchive(const OpenArchive&) = delete;
  OpenArchive& operator=(const OpenArchive&) = delete;
  ~OpenArchive() {
    OpenArchive** link = &innermost;
    while (*link != this) link = &(*link)->outer_;
    *link = outer_;
  }

  /// Null if the archive is not isopool's.
  [[nodiscard]] static const OpenArchive* find(const void* archive) noexcept {
    const OpenArchive* open = innermost;
    while (open != nullptr && open->archive_ != archive) open = open->outer_;
    return open;
  }
  [[nodiscard]] static Owner& owner_of(const void* archive) {
    const OpenArchive* const open = find(archive);
    if (open == nullptr) throw_foreign_archive();
    return open->owner_;
  }

 private:
  static constinit inline thread_local OpenArchive* innermost = nullptr;

  Owner& owner_;
  const void* archive_;
  OpenArchive* outer_;
};

/// A new stream buffer takes the global locale's lock, which a fork on another thread would leave held. A
/// copy of one takes none, so archives start as copies of this.
[[nodiscard]] const std::streambuf& blank_stream_buffer() noexcept;

/// Serves one value at a time.
template <class Owner, class BoostArchive, class Memory>
class ReusableArchive : public std::streambuf {
 public:
  void open(Owner& owner) {
    memory_.emplace(archive);
    listing_.emplace(owner, &archive);
    owner_ = &owner;
  }
  void close() noexcept {
    listing_.reset();
    memory_.reset();
  }

  BoostArchive archive{*this, archive_flags};

 protected:
  ReusableArchive() : std::streambuf(blank_stream_buffer()) {}

  Owner* owner_ = nullptr;

 private:
  std::optional<Memory> memory_;
  std::optional<OpenArchive<Owner>> listing_;
};

/// Closed archives, for any thread. They take no lock that a fork could leave held, and are never destroyed.
/// Hidden, so that two plugins with their own builds of this library share none.
template <class Archive>
[[gnu::visibility("hidden")]] constinit inline std::array<std::atomic<Archive*>, 8> spare_archives{};

/// The caller hands the archive back through `close_and_keep`.
template <class Archive, class Owner>
[[nodiscard]] Archive* open_archive(Owner& owner) {
  std::unique_ptr<Archive> archive;
  for (std::atomic<Archive*>& spare : spare_archives<Archive>) {
    if (spare.load(std::memory_order_relaxed) != nullptr) archive.reset(spare.exchange(nullptr));
    if (archive) break;
  }
  if (!archive) archive = std::make_unique<Archive>();
  archive->open(owner);
  return archive.release();
}

template <class Archive>
void close_and_keep(Archive* archive) noexcept {
  archive->close();
  for (std::atomic<Archive*>& spare : spare_archives<Archive>) {
    if (Archive* none = nullptr; spare.compare_exchange_strong(none, archive)) return;
  }
  delete archive;
}

struct Writer::Archive final : ReusableArchive<Writer, boost::archive::binary_oarchive, SavingMemory> {
  std::streamsize xsputn(const char* data, std::streamsize size) override {
    owner_->stack.check();
    owner_->write(data, static_cast<std::size_t>(size));
    return size;
  }

  std::pmr::monotonic_buffer_resource copies{std::pmr::new_delete_resource()};
};

struct Reader::Archive final : ReusableArchive<Reader, boost::archive::binary_iarchive, LoadingMemory> {
  std::streamsize xsgetn(char* data, std::streamsize size) override {
    owner_->stack.check();
    owner_->read(data, static_cast<std::size_t>(size));
    return size;
  }
};

}  // namespace isopool::detail
