// The Boost.Asio operation behind async_wait.
#pragma once

#include <memory>
#include <mutex>
#include <utility>  // Before Asio: Boost 1.74 uses std::exchange without it.

#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 107700
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

#include "isopool/future.hpp"
#include "isopool/promise.hpp"

namespace isopool::detail {

/// The callback that hands a future over to an Asio handler. Whoever takes it from the future completes the
/// wait: the thread that settles that, or a cancellation.
template <class T, class Handler>
class AsioWait final : public Callback {
 public:
  static void start(Future<T> future, Handler handler) {
    auto wait = std::make_unique<AsioWait>(future, std::move(handler));
#if BOOST_VERSION >= 107700
    if (auto slot = boost::asio::get_associated_cancellation_slot(wait->pending_->handler);
        slot.is_connected())
      slot.template emplace<Canceller>(future, wait.get());
#endif
    FutureAccess::state(future).add_callback(std::move(wait));
  }

  AsioWait(Future<T> future, Handler&& handler) : future_(std::move(future)) {
    pending_ =
        std::allocate_shared<Pending>(boost::asio::get_associated_allocator(handler), std::move(handler));
  }

 private:
  // From Boost 1.90 on, the default would be inline_executor, to which nothing can be posted.
  using Default = boost::asio::system_executor;
  using Executor = boost::asio::associated_executor_t<Handler, Default>;

  /// The executor of an any_completion_handler cannot be posted to, so another thread dispatches to that.
  static constexpr bool can_post =
      boost::asio::is_executor<Executor>::value ||
      boost::asio::can_require<Executor, boost::asio::execution::blocking_t::never_t>::value;

  struct Pending {
    explicit Pending(Handler&& waiting)
        : handler(std::move(waiting)), work(boost::asio::get_associated_executor(handler, Default())) {}

    Handler handler;
    boost::asio::executor_work_guard<Executor> work;
  };

  /// Runs on the handler's executor.
  struct Completion {
    using allocator_type = boost::asio::associated_allocator_t<Handler>;
    [[nodiscard]] allocator_type get_allocator() const noexcept {
      return boost::asio::get_associated_allocator(pending.handler);
    }

    void operator()() {
      {
        const std::scoped_lock posted(*posting);
      }
#if BOOST_VERSION >= 107700
      boost::asio::get_associated_cancellation_slot(pending.handler).clear();
#endif
      std::move(pending.handler)(std::move(future));
    }

    Pending pending;
    Future<T> future;
    std::shared_ptr<std::recursive_mutex> posting;
  };

  class Canceller {
   public:
    Canceller(Future<T> future, AsioWait* wait) noexcept : future_(std::move(future)), wait_(wait) {}

    // A wait has no effect on its task, so it meets every type of cancellation.
    template <class Type>
    void operator()(Type type) {
      if (type == Type::none || wait_ == nullptr) return;
      Promise<T> promise;
      Future<T> cancelled = promise.future();
      cancelled.cancel();
      AsioWait* const wait = std::exchange(wait_, nullptr);
      if (const std::unique_ptr<Callback> taken = FutureAccess::state(future_).remove_callback(wait))
        wait->complete(std::move(cancelled));
    }

   private:
    Future<T> future_;
    AsioWait* wait_;  // it is gone once the future is done
  };

  void run(CallbackQueue& /*to_run*/) override { complete(std::move(future_)); }

  // Once the handler has run, its context may be destroyed. So the handler first waits, for an instant, until
  // this thread has left the executor and destroyed all copies of it, those in moved-from handlers too.
  void complete(Future<T> done) {
    const auto posting = std::make_shared<std::recursive_mutex>();
    const std::scoped_lock while_posting(*posting);
    const Executor executor = pending_->work.get_executor();
    Completion completion{std::move(*pending_), std::move(done), posting};
    pending_.reset();  // Asio promises an allocator that its memory is free again before the next request
    if constexpr (can_post) {
      boost::asio::post(executor, std::move(completion));
    } else {
      boost::asio::post(Default(),
                        [posting, later = std::make_unique<Completion>(std::move(completion))]() mutable {
                          const std::scoped_lock while_dispatching(*posting);
                          const std::unique_ptr<Completion> own = std::move(later);
                          const Executor target = own->pending.work.get_executor();
                          boost::asio::dispatch(target, std::move(*own));
                        });
    }
  }

  Future<T> future_;
  std::shared_ptr<Pending> pending_;
};

/// `cancel_after` makes its timer with this executor. That still fires on the handler's.
struct StartAsioWait {
  using executor_type = boost::asio::system_executor;
  [[nodiscard]] static executor_type get_executor() noexcept { return {}; }

  template <class Handler, class T>
  void operator()(Handler handler, Future<T> future) const {
    AsioWait<T, Handler>::start(std::move(future), std::move(handler));
  }
};

}  // namespace isopool::detail
