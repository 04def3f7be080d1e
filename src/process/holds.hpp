#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "heap/heap.hpp"

namespace isopool::detail {

/// The extents that the parent keeps alive for one worker, by offset. It may hold one several times.
class Holds {
 public:
  /// A sandboxed worker has limits, so that it cannot use up the program's memory or descriptors.
  explicit Holds(bool is_limited) noexcept : is_limited_(is_limited) {}

  /// Throws std::bad_alloc, at a limit too.
  void add(const std::shared_ptr<Extent>& extent);
  /// Both return null unless it is held.
  [[nodiscard]] std::shared_ptr<Extent> find(std::uint64_t offset) const noexcept;
  [[nodiscard]] std::shared_ptr<Extent> remove(std::uint64_t offset) noexcept;

  [[nodiscard]] bool empty() const noexcept { return extents_.empty(); }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

 private:
  static constexpr std::size_t most_holds = 32768;
  static constexpr std::size_t most_descriptors = 256;
  static constexpr std::size_t most_repeats = 256;  // of one extent, which all share a hash bucket

  bool is_limited_;
  std::unordered_multimap<std::uint64_t, std::shared_ptr<Extent>> extents_;
  std::size_t descriptors_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace isopool::detail
