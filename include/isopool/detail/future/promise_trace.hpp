#pragma once

#include <memory>

namespace isopool::detail {

/// Lives for as long as any of some promises is not set.
class UnsetPromises;

/// Has expired unless a future waits, directly or through others, for a Promise that is not set. A pool's
/// work ends by itself, but such a future may never.
using PromiseTrace = std::weak_ptr<UnsetPromises>;

/// A promise keeps this until it is set.
[[nodiscard]] std::shared_ptr<UnsetPromises> make_unset_promise();

/// Makes the trace of a future that waits for several others.
class PromiseTracer {
 public:
  void add(const PromiseTrace& input);
  [[nodiscard]] PromiseTrace trace() const noexcept { return found_; }

 private:
  std::shared_ptr<UnsetPromises> found_;
  bool is_merged_ = false;
};

}  // namespace isopool::detail
