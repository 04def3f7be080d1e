#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "process/allocation.hpp"
#include "process/lent_extent.hpp"
#include "schedule/user_threads.hpp"

namespace isopool::detail {

class CallTable;

/// Says what one sandboxed worker may name: what came with its initializer, with its oldest open call, or
/// with the latest reply of a host function. All else of the program does not exist for it.
class Lender {
 public:
  /// The table has only that worker's calls. An actor has no initializer.
  Lender(CallTable& calls, const LentList* initializer, UserThreads& user_threads) noexcept
      : calls_(calls), initializer_(initializer), user_threads_(user_threads) {}

  /// Null unless that is lent. The loan lasts until the next call. Throws std::bad_alloc.
  [[nodiscard]] const LentExtent* find(std::uint64_t offset);
  [[nodiscard]] bool lends_task(std::uint64_t serial) noexcept;
  /// Lends its memory until the worker has a copy, or until the next reply. Throws std::bad_alloc.
  void lend_reply(const Payload& reply);

  /// Returns the copy that an earlier item of the same map has had, or null.
  [[nodiscard]] std::shared_ptr<Extent> earlier_copy(const LentExtent& loan) noexcept;
  /// The worker has been given that copy. Returns whether it is kept for later items.
  bool note_copy(const Allocation& request, const std::shared_ptr<Extent>& copy);
  /// Lets go of the copy of the array at that offset, which has been freed.
  void drop_copy(std::uint64_t offset) noexcept;
  /// Each lets go of all that it keeps of that kind.
  void drop_copies() noexcept;
  void drop_reply() noexcept;

 private:
  struct Copy {
    std::weak_ptr<Extent> original;
    std::shared_ptr<Extent> extent;
  };

  /// Null if the worker has no call.
  [[nodiscard]] const LentList* loans_of_call();

  CallTable& calls_;
  const LentList* const initializer_;
  UserThreads& user_threads_;

  LentList call_;
  std::optional<Ticket> listed_call_;
  LentList reply_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Extent>> kept_for_reply_;

  std::uint64_t copied_map_ = 0;
  std::unordered_map<std::uint64_t, Copy> copies_;  // by the offset of the original
};

}  // namespace isopool::detail
