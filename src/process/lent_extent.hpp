#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "channel/record.hpp"

namespace isopool::detail {

/// An extent of the program that a sandboxed worker may name.
struct LentExtent {
  std::weak_ptr<Extent> extent{};
  /// The bytes that the worker may see. Its copy has the second part straight after the first.
  std::array<Range, 2> parts{};
  /// The serial of the map whose items name it, or zero. One copy then serves all of them.
  std::uint64_t map = 0;
};

/// All that one call or reply lends, by offset.
struct LentList {
  /// Adds what those two ranges of the payload need.
  void add(const Payload& payload, Range first, Range second = {}, std::uint64_t map = 0) {
    if (const std::shared_ptr<Extent> scratch = payload.share_extent())
      loans[scratch->region.offset] = {scratch, {first, second}};
    for (const Attachment& attached : payload.attachments()) {
      const Region region = attached.extent->region;
      if (is_used_in(first, attached) || is_used_in(second, attached))
        loans[region.offset] = {attached.extent, {Range{0, region.size}}, map};
    }
  }

  std::unordered_map<std::uint64_t, LentExtent> loans;
  TaskRef task;
};

}  // namespace isopool::detail
