#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <span>
#include <vector>

#include "isopool/detail/future/future_state.hpp"
#include "isopool/detail/schedule/borrower.hpp"

namespace isopool::detail {

/// The side of a job that waits for futures, whose values are among its arguments.
class Dependent {
 public:
  Dependent(const Dependent&) = delete;
  Dependent& operator=(const Dependent&) = delete;

  /// Hands the job of `own`, which is this object too, to its back end. It starts once all `inputs` have
  /// succeeded, or ends as the first that does not. If this throws, the job is still the caller's. A job that
  /// `yields_to_shutdown` is failed instead if the pool refuses it.
  void await(FutureCore& own, std::span<FutureCore* const> inputs, bool yields_to_shutdown);

 protected:
  Dependent();
  ~Dependent();

  /// Call this for each argument once it is bound.
  void finish_with(Borrower& input) noexcept;
  void finish_with(const auto& /*argument*/) noexcept {}
  [[nodiscard]] bool keeps_inputs() const noexcept;
  /// Call this when the job is released. It lets go of the inputs that have not come too.
  void release_inputs() noexcept;

  [[nodiscard]] Origin& origin_of_future() noexcept { return origin_; }

  /// Gives the job its arguments. Returns or throws the error that it is to fail with, if any.
  virtual std::exception_ptr bind_arguments() = 0;

 private:
  void count_input(Job& job, Status ending, std::exception_ptr error, CallbackQueue& to_run) noexcept;

  Origin origin_;
  std::vector<Borrower> kept_inputs_;
  std::atomic<std::size_t> missing_ = 0;
};

}  // namespace isopool::detail
