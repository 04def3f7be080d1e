#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace isopool::detail {

/// Now and then a worker's post to a host function waits until the parent has seen it, and the function's
/// queue has room. That bounds what is on its way too, across MPI as well. The parent of a sandboxed worker
/// keeps the same count, and so knows which posts have to wait.
class PostPacer {
 public:
  /// Counts a post, and returns whether it is one that waits.
  [[nodiscard]] bool must_wait(std::uint64_t function, std::size_t bytes) {
    constexpr Unpaced most{.posts = 2048, .bytes = std::size_t{1} << 20};
    Unpaced& unpaced = unpaced_[function];
    unpaced = {unpaced.posts + 1, unpaced.bytes + bytes};
    if (unpaced.posts < most.posts && unpaced.bytes < most.bytes) return false;
    unpaced = {};
    return true;
  }
  /// The parent has seen a post that waits.
  void note_wait(std::uint64_t function) { unpaced_[function] = {}; }
  void end_item() noexcept {
    constexpr std::size_t most_remembered = 1024;  // a program may make a function for each task
    if (unpaced_.size() > most_remembered) unpaced_.clear();
  }

 private:
  /// What has been posted to one function since the parent last said that it has room.
  struct Unpaced {
    std::size_t posts = 0;
    std::size_t bytes = 0;
  };

  std::unordered_map<std::uint64_t, Unpaced> unpaced_;
};

}  // namespace isopool::detail
