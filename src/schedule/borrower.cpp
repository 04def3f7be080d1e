#include "isopool/detail/schedule/borrower.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "isopool/detail/codec/payload.hpp"

namespace isopool::detail {

/// What the borrowers of one future have in common. Each of them keeps the future alive.
class ValueLoan final : public Loan {
 public:
  explicit ValueLoan(FutureCore& future) noexcept : future_(future) {}
  ValueLoan(const ValueLoan&) = delete;
  ValueLoan& operator=(const ValueLoan&) = delete;
  ~ValueLoan() override {
    if (is_attached) future_.detach(*this);
  }

  /// Returns false if the value has been taken. If that is later, `prepare_take()` finds this borrower.
  [[nodiscard]] bool add_borrower(const ValueUse& use) {
    const std::lock_guard lock(mutex_);
    if (future_.is_taken()) return false;
    if (std::ranges::count(uses_, &use) == 0) uses_.push_back(&use);
    ++borrowers_;
    return true;
  }

  [[nodiscard]] SharedValue* begin_saving() {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    ++savers_;
    return is_gone_ || is_large ? &saved_ : nullptr;
  }

  void remove_borrower(bool was_saving) noexcept {
    const std::lock_guard lock(mutex_);
    --borrowers_;
    if (was_saving && --savers_ == 0) all_saved_.notify_all();
  }

  std::shared_ptr<void> prepare_take() override {
    std::unique_lock lock(mutex_);
    all_saved_.wait(lock, [&] { return savers_ == 0; });
    if (borrowers_ == 0) return nullptr;
    const void* const value = uses_.front()->find(future_);
    for (const ValueUse* const use : uses_) {
      if (use->copy != nullptr) return use->copy(value);
    }
    // A type that only claims to be copyable must not stop a process's task from compiling.
    is_gone_ = true;
    try {
      for (const ValueUse* const use : uses_) saved_.save_early(*use->form, use->save, value);
    } catch (...) {
      failure_ = serialization_failure("serialize an argument");
    }
    return nullptr;
  }

  bool is_attached = false;  // set by the borrower that made it
  std::atomic<bool> is_large = false;

 private:
  FutureCore& future_;
  SharedValue saved_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable all_saved_;
  std::vector<const ValueUse*> uses_;
  std::size_t borrowers_ = 0;  // that still need the value
  std::size_t savers_ = 0;     // of those
  bool is_gone_ = false;
  std::exception_ptr failure_;
};

Borrower::Borrower(FutureCore& future, const ValueUse* use) : future_(&future) {
  // A fork may have left the future's lock or its loan's held.
  if (use == nullptr || future.is_inherited()) {
    came_too_late_ = future.is_taken();
    return;
  }
  const auto fresh = std::make_shared<ValueLoan>(future);
  auto loan = std::static_pointer_cast<ValueLoan>(future.lend(fresh));
  fresh->is_attached = loan == fresh;
  came_too_late_ = !loan->add_borrower(*use);
  if (!came_too_late_) loan_ = std::move(loan);
}

SharedValue* Borrower::begin_saving() {
  if (!loan_) return nullptr;
  SharedValue* const shared = loan_->begin_saving();
  stage_ = Stage::saving;
  return shared;
}

void Borrower::note_size(std::size_t saved_bytes) const noexcept {
  // Sharing costs each worker a mapping and two requests, which take as long as copying some pages.
  constexpr std::size_t largest_copied = std::size_t{16} << 10;
  if (loan_ && saved_bytes > largest_copied) loan_->is_large = true;
}

void Borrower::finish() noexcept {
  if (const Stage before = std::exchange(stage_, Stage::finished); loan_ && before != Stage::finished)
    loan_->remove_borrower(before == Stage::saving);
}

bool Borrower::is_worth_keeping() const noexcept {
  return loan_ && loan_->is_large && !future_->has_one_reader();
}

}  // namespace isopool::detail
