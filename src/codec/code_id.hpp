// The identity of code and of static objects, which means the same in every process of the program, whatever
// its layout, and nothing in a process that has another build of the library.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "isopool/detail/codec/payload.hpp"
#include "os/modules.hpp"

namespace isopool::detail {

struct TaskEntry;

struct CodeId {
  void save(Writer& writer) const;
  [[nodiscard]] static CodeId load(Reader& reader);

  std::string module;             // empty for the executable
  std::uint64_t fingerprint = 0;  // zero for the executable, which all processes of a pool share
  std::uint64_t offset = 0;
};

/// Nothing if the address is in no module.
[[nodiscard]] std::optional<CodeId> identify(const void* address);
/// Null unless that build of the module is loaded here.
[[nodiscard]] const void* locate(const CodeId& id);

/// Stands for one task of one load of its module, and lasts for ever.
struct TaskIdentity {
  /// After the first call for an entry, this is one load.
  [[nodiscard]] static const TaskIdentity& of(const TaskEntry& entry);
  /// Null if no task has that serial.
  [[nodiscard]] static const TaskIdentity* find(std::uint64_t serial) noexcept;

  /// Notes what a process needs in order to load the task's library itself. It may take long the first time.
  void note_library() const;
  /// For `load_task`. Takes no lock.
  void save(Writer& writer) const;

  /// The library's path, and the builds of all that were loaded beside it.
  struct Library {
    std::string path;
    std::vector<os::Build> builds;
  };

  CodeId code;
  std::uint64_t serial;   // never reused in this process, unlike the entry's address
  std::uint64_t unloads;  // how many modules had been unloaded at its first use
  mutable std::atomic<const Library*> library = nullptr;
};

/// Finds the task that another process saved, loading its library if that was noted. Throws UnregisteredTask
/// rather than give another build of it.
[[nodiscard]] const TaskEntry& load_task(Reader& reader);

/// Has `load_task` call `wrapper` for each library that it must open. The wrapper calls `open`, once.
void wrap_library_loads(std::function<void(const std::function<void()>& open)> wrapper);

/// Runs an encoded task that takes no arguments, and drops its result.
void call_without_arguments(const TaskEntry& entry, Bytes task, std::span<const Attachment> arrays);

}  // namespace isopool::detail
