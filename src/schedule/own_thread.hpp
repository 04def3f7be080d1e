#pragma once

#include <utility>

namespace isopool::detail {

class Backend;

/// While this lives, it marks its thread as one of a pool's own, which must never wait for that pool.
class OwnThread {
 public:
  explicit OwnThread(const Backend& pool) noexcept : pool_(&pool), outer_(std::exchange(innermost, this)) {}
  OwnThread(const OwnThread&) = delete;
  OwnThread& operator=(const OwnThread&) = delete;
  ~OwnThread() { innermost = outer_; }

  [[nodiscard]] static bool is_of(const Backend& pool) noexcept {
    const OwnThread* own = innermost;
    while (own != nullptr && own->pool_ != &pool) own = own->outer_;
    return own != nullptr;
  }

 private:
  static constinit inline thread_local const OwnThread* innermost = nullptr;

  const Backend* pool_;  // only compared, since the pool may be gone
  const OwnThread* outer_;
};

}  // namespace isopool::detail
